package upgrade

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"rove/internal/base/fsutil"
	"rove/internal/base/observe"
	"rove/internal/node/upgrade/program"
	"rove/internal/store/blobs"
)

// stage unpacks a file beside the binary, and returns what it says of itself.
func (b binary) stage(ctx context.Context, files blobs.Folder, f program.File) (program.Description, error) {
	if err := b.unpack(ctx, files, f); err != nil {
		return program.Description{}, err
	}
	if err := b.intact(f.Program.Digest); err != nil {
		// The next try fetches it anew.
		return program.Description{}, errors.Join(err, files.Remove(f.Packed.Digest))
	}
	return describe(ctx, b.staged())
}

func (b binary) unpack(ctx context.Context, files blobs.Folder, f program.File) error {
	packed, err := files.Open(ctx, f.Packed.Digest)
	if err != nil {
		return fmt.Errorf("the file for %s: %w", f.Arch, err)
	}
	defer packed.Close()
	plain, err := program.Unpack(packed)
	if err != nil {
		return err
	}
	if err := errors.Join(b.unstage(), os.Mkdir(filepath.Dir(b.staged()), 0o755)); err != nil {
		return err
	}
	mode := os.FileMode(0o755)
	if installed, err := os.Stat(string(b)); err == nil {
		mode = installed.Mode().Perm()
	}
	return fsutil.Copy(b.staged(), plain, mode)
}

func describe(ctx context.Context, path string) (d program.Description, _ error) {
	ctx, cancel := context.WithTimeout(ctx, 40*time.Second)
	defer cancel()
	var words lastWords
	run := func() ([]byte, error) {
		cmd := exec.CommandContext(ctx, path)
		cmd.Args = []string{program.Describer}
		cmd.Env = []string{}
		cmd.Stderr = &words
		cmd.WaitDelay = time.Second
		return cmd.Output()
	}
	output, err := run()
	// A child that was forked while the file was being written holds it open until its own exec.
	for errors.Is(err, syscall.ETXTBSY) && observe.Sleep(ctx, 50*time.Millisecond) {
		output, err = run()
	}
	if err != nil {
		return d, fmt.Errorf("it does not run here: %w%s", err, words.quoted())
	}
	if json.Unmarshal(output, &d) != nil || d.Rove == "" {
		return d, errors.New("it is not rove, or is a version from before rove upgrade")
	}
	return d, nil
}
