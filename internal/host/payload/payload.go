// Package payload unpacks the executables that are packed in rove.
package payload

import (
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sys/unix"

	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/base/gctune"
	"rove/internal/base/programs"
)

// The executables that are one program each. Package programs names the others.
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

// packed has a folder of that name, with each executable as NAME.SHA256.zst.
var packed fs.FS = embed.FS{}

// Register gives this package what is packed. Only main embeds that, or the executables would hold themselves.
func Register(files fs.FS) { packed = files }

// Names lists all that is packed.
func Names() []string {
	return slices.Concat(ForPods, []string{Crictl, WireGuard}, programs.Executables())
}

// Unpack puts executables in dir. One that is there with the right content is left alone, and any other is
// replaced in one step, so running copies and their paths outlast an upgrade.
func Unpack(dir string, names ...string) error {
	for _, name := range names {
		if file, err := openIntact(dir, name); err == nil {
			file.Close()
		} else if err := unpack(dir, name); err != nil {
			return err
		}
	}
	return nil
}

// Sweep deletes what a crash has left half unpacked.
func Sweep(dir string) {
	for _, name := range Names() {
		fsutil.RemoveUnfinished(filepath.Join(dir, name))
	}
}

// Digest returns that of an executable, or nothing if it is not packed.
func Digest(name string) string {
	matches, _ := fs.Glob(packed, "packed/"+name+".*.zst")
	if len(matches) != 1 {
		return ""
	}
	return strings.Split(matches[0], ".")[1]
}

// openIntact opens the copy in dir, if that is this build's.
func openIntact(dir, name string) (*os.File, error) {
	file, err := os.Open(filepath.Join(dir, name))
	if err != nil {
		return nil, err
	}
	if !intact(file, Digest(name)) {
		file.Close()
		return nil, fmt.Errorf("%s is not the one that is packed", file.Name())
	}
	return file, nil
}

func intact(file *os.File, digest string) bool {
	// Reading ahead would cache the file in pieces of megabytes, which a process then maps whole.
	_ = unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_RANDOM)
	sum := sha256.New()
	_, err := io.CopyBuffer(sum, struct{ io.Reader }{file}, make([]byte, 1<<20))
	info, statErr := file.Stat()
	return err == nil && statErr == nil && info.Mode()&0o100 != 0 && hex.EncodeToString(sum.Sum(nil)) == digest
}

func unpack(dir, name string) error {
	return read(name, func(plain io.Reader) error { return fsutil.Copy(filepath.Join(dir, name), plain, 0o755) })
}

// read hands a packed executable to use.
func read(name string, use func(plain io.Reader) error) error {
	file, err := packed.Open("packed/" + name + "." + Digest(name) + ".zst")
	if err != nil {
		return fault.Errorf("this binary was built without %s", name).Remedy("build it with make build")
	}
	defer file.Close()
	defer gctune.UnmapProgram() // whose pages have just been read, and are not needed again
	plain, err := zstd.NewReader(file, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return err
	}
	defer plain.Close()
	// The page cache keeps a file in pieces as large as its writes, and maps and reclaims only whole pieces. So a copy
	// must not use the decoder's WriteTo.
	return use(struct{ io.Reader }{plain})
}
