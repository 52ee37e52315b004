// Package payload holds the small programs that run once for each pod, and so are not the big binary.
package payload

import (
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/zstd"

	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
)

// Some of what is packed.
const (
	Shim   = "containerd-shim-runc-v2"
	Runc   = "runc"
	Crictl = "crictl"
	Pause  = "pause"
	// WireGuard runs once for a node, but outlives rove, and is much smaller.
	WireGuard = "rove-wireguard"
)

// PauseImage names the sandbox image. No registry can have this name.
const PauseImage = "rove.invalid/pause:builtin"

// ForPods lists what a node needs in order to run pods.
var ForPods = append([]string{Shim, Runc, Pause}, CNIPlugins...)

// CNIPlugins are those of rove's pod network.
var CNIPlugins = []string{"bandwidth", "bridge", "host-local", "loopback", "portmap"}

//go:embed packed
var packed embed.FS

// Unpack puts programs in dir. One that is there with the right content is left alone, and any other is
// replaced in one step, so running copies and their paths outlast an upgrade.
func Unpack(dir string, names ...string) error {
	for _, name := range names {
		digest := Digest(name)
		if digest == "" {
			return fault.Errorf("this binary was built without %s", name).Remedy("build it with make build")
		}
		if path := filepath.Join(dir, name); !intact(path, digest) {
			if err := unpack("packed/"+name+"."+digest+".zst", path); err != nil {
				return err
			}
		}
	}
	return nil
}

// Digest returns that of a program, or nothing if it is not packed.
func Digest(name string) string {
	matches, _ := fs.Glob(packed, "packed/"+name+".*.zst")
	if len(matches) != 1 {
		return ""
	}
	return strings.Split(matches[0], ".")[1]
}

func intact(path, digest string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	info, statErr := file.Stat()
	return err == nil && statErr == nil && info.Mode()&0o100 != 0 && hex.EncodeToString(sum.Sum(nil)) == digest
}

func unpack(from, to string) error {
	file, err := packed.Open(from)
	if err != nil {
		return err
	}
	defer file.Close()
	plain, err := zstd.NewReader(file, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return err
	}
	defer plain.Close()
	return fsutil.Copy(to, plain, 0o755)
}
