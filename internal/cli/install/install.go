// Package install puts rove on a machine as a service of systemd or OpenRC, and takes it off again.
package install

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/config"
	"rove/internal/node/console"
)

const (
	// packagedBinary belongs to a package manager, and is used where it is.
	packagedBinary = "/usr/bin/rove"
	localBinary    = "/usr/local/bin/rove"
	environFile    = "/etc/rove/rove.env"
)

// SettingsFile returns the main file of settings of the service, or nothing if that is not installed.
func SettingsFile() string { return installedUnder().settingsFile() }

// DropIn is where settings are saved beside a main file. Like flags, it has the last word.
func DropIn(main string) string { return filepath.Join(main+".d", "zz-install.yaml") }

type file struct {
	path string
	// content is not in memory, since a small machine has no room there for the binary.
	content io.ReadSeeker
	mode    fs.FileMode
}

// write leaves a file alone if it has the content already.
func (f file) write() (written bool, err error) {
	want, have := sha256.New(), sha256.New()
	if _, err := io.Copy(want, f.content); err != nil {
		return false, err
	}
	if old, err := os.Open(f.path); err == nil {
		defer old.Close()
		if _, err := io.Copy(have, old); err == nil && bytes.Equal(have.Sum(nil), want.Sum(nil)) {
			return false, nil
		}
	}
	if _, err := f.content.Seek(0, io.SeekStart); err != nil {
		return false, err
	}
	return true, fsutil.Copy(f.path, struct{ io.Reader }{f.content}, f.mode) // in small writes; see payload.read
}

func (s initSystem) files(settings config.Resolved, program io.ReadSeeker) (all []file, err error) {
	binary := localBinary
	if running, _ := os.Executable(); running == packagedBinary {
		binary = packagedBinary
	}
	main, absErr := filepath.Abs(settings.File)
	saved, saveErr := settings.Saved(DropIn(main))
	if strings.ContainsAny(main, "\n\r\\") {
		err = errors.New("a service cannot name a file of settings with a line break or a backslash in its path")
	}
	if strings.ContainsAny(string(settings.DataDir), "\n\r") {
		err = errors.New("a service cannot name a data directory with a line break in its path")
	}
	all = []file{
		{binary, program, 0o755},
		{DropIn(main), bytes.NewReader(saved), fsutil.Private},
		{s.file, bytes.NewReader(s.define(binary, settings.Role, main)), s.mode},
	}

	var proxies []byte
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"} {
		if value := os.Getenv(name); value != "" {
			proxies = fmt.Appendf(proxies, "%s=%s\n", name, shellQuote(value))
		}
	}
	if proxies != nil {
		all = append(all, file{environFile, bytes.NewReader(proxies), fsutil.Private})
	}
	return all, errors.Join(err, absErr, saveErr)
}

// Activation is what becomes of a service once its files are written.
type Activation struct {
	// Enable has it start at boot.
	Enable bool
	// Start has it run now with what was installed, and Restart even if it does already.
	Start, Restart bool
}

// Service installs the service.
func Service(ctx context.Context, settings config.Resolved, want Activation, out *console.Console) error {
	system := hostsInit()
	if want.Start && !system.running() {
		return fault.Errorf("this machine does not run systemd or OpenRC").
			Remedy("have its own init system run rove %s; in an image that is being built, give --no-start", settings.Role)
	}
	program, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer program.Close()
	all, err := system.files(settings, program)
	if err != nil {
		return err
	}
	return system.apply(ctx, all, want, out)
}

// apply writes the files that differ, and has the init system take them up.
func (s initSystem) apply(ctx context.Context, all []file, want Activation, out *console.Console) error {
	changed := false
	for _, f := range all {
		written, err := f.write()
		if err != nil {
			return err
		}
		if written {
			changed = true
			out.Done("Wrote %s", f.path)
		}
	}
	var steps []command
	if want.Enable && s.isEnabled.run(ctx) != nil {
		steps = append(steps, s.enable)
	}
	if want.Start && (changed || want.Restart || s.isActive.run(ctx) != nil) {
		steps = append(steps, s.restart...)
	}
	for _, step := range steps {
		if err := step.run(ctx); err != nil {
			return fault.Errorf("%w", err).Remedy("%s shows why", s.log)
		}
		out.Done("%s", step)
	}
	if !changed && steps == nil {
		out.Done("rove is installed with these settings already")
	}
	return nil
}
