package upgrade

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// managed are the folders that only a package manager, or the builder of an image, writes to.
var managed = []string{"/usr/bin/", "/usr/sbin/", "/usr/lib/", "/bin/", "/sbin/", "/nix/store/", "/snap/"}

// ownerQueries each succeed for a path that a package owns.
var ownerQueries = [][]string{{"dpkg-query", "--search"}, {"rpm", "--query", "--file"}, {"apk", "info", "--who-owns"}, {"pacman", "--query", "--owns"}}

// replaceable returns why rove must not, or cannot, replace the binary.
func (b binary) replaceable(ctx context.Context) error {
	path := string(b)
	if b.packaged(ctx) {
		return fmt.Errorf("%s belongs to a package or an image, so upgrade that", path)
	}
	if mounted, _ := mountinfo.Mounted(path); mounted {
		return fmt.Errorf("%s is a mount point, so replace what is mounted there", path)
	}
	if err := unix.Access(filepath.Dir(path), unix.W_OK); err != nil {
		return fmt.Errorf("%s cannot be replaced: %w", path, err)
	}
	return nil
}

func (b binary) packaged(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	inManaged := slices.ContainsFunc(managed, func(folder string) bool { return strings.HasPrefix(string(b), folder) })
	return inManaged || slices.ContainsFunc(ownerQueries, func(query []string) bool {
		return exec.CommandContext(ctx, query[0], append(slices.Clone(query[1:]), string(b))...).Run() == nil
	})
}
