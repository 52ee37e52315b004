// Pack compresses every file of one folder into another, under the names that package payload expects.
package main

import (
	"crypto/sha256"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"

	"github.com/klauspost/compress/zstd"

	"rove/internal/base/fsutil"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: pack FROM TO")
	}
	if err := pack(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func pack(from, to string) error {
	stale, _ := filepath.Glob(filepath.Join(to, "*.zst"))
	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBetterCompression))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		content, err := os.ReadFile(filepath.Join(from, entry.Name()))
		if err != nil {
			return err
		}
		path := filepath.Join(to, fmt.Sprintf("%s.%x.zst", entry.Name(), sha256.Sum256(content)))
		if i := slices.Index(stale, path); i >= 0 {
			stale = slices.Delete(stale, i, i+1)
		} else if err := fsutil.Write(path, encoder.EncodeAll(content, nil), 0o644); err != nil {
			return err
		}
	}
	for _, path := range stale {
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	return nil
}
