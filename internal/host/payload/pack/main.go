// Pack compresses every file of one folder into another, under the names that package payload expects.
package main

import (
	"crypto/sha256"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/klauspost/compress/zstd"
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
	for _, path := range stale {
		if err := os.Remove(path); err != nil {
			return err
		}
	}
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
		name := fmt.Sprintf("%s.%x.zst", entry.Name(), sha256.Sum256(content))
		if err := os.WriteFile(filepath.Join(to, name), encoder.EncodeAll(content, nil), 0o644); err != nil {
			return err
		}
	}
	return nil
}
