package install

import (
	"bytes"
	"context"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/base/hostcmd"
	"rove/internal/cluster"
	"rove/internal/config"
)

// settingsKey, in the service's file, names the main file of settings.
const settingsKey = "X-RoveSettings="

// initSystem is systemd or OpenRC.
type initSystem struct {
	// file holds the service, as define returns it.
	file   string
	mode   fs.FileMode
	define func(binary string, role cluster.Role, main string) []byte
	// running is false in an image that is being built.
	running func() bool

	isEnabled, isActive   command
	enable, disable, stop command
	restart               []command
	// log is where a person finds the service's output.
	log string
}

// command is a fixed command line, whose words hold no spaces.
type command string

func (c command) run(ctx context.Context) error {
	words := strings.Fields(string(c))
	_, err := hostcmd.Run(ctx, words[0], words[1:]...)
	return err
}

// hostsInit returns the init system that is running, or else the one that is there.
func hostsInit() initSystem {
	_, noSystemd := exec.LookPath("systemctl")
	if !systemd.running() && (openRC.running() || noSystemd != nil && fsutil.Exists(openRCRun)) {
		return openRC
	}
	return systemd
}

// installedUnder returns the init system that has the service, if either has.
func installedUnder() initSystem {
	if openRC.settingsFile() != "" && (systemd.settingsFile() == "" || openRC.running()) {
		return openRC
	}
	return systemd
}

// arguments returns what follows the binary on the service's command line.
func arguments(role cluster.Role, main string, quote func(string) string) string {
	if main == config.DefaultFile {
		return string(role)
	}
	return string(role) + " --config " + quote(main)
}

func (s initSystem) settingsFile() string {
	text, _ := os.ReadFile(s.file)
	_, rest, _ := strings.Cut(string(text), settingsKey)
	path, _, _ := strings.Cut(rest, "\n")
	return path
}

// serves reports whether the service is installed, and runs the node in dir.
func (s initSystem) serves(dir datadir.Dir) bool {
	main := s.settingsFile()
	if main == "" {
		return false
	}
	settings, _ := config.Resolve(config.Sources{Role: cluster.Server, File: main})
	return settings.DataDir == dir
}

// retire disables the service, and stops it.
func (s initSystem) retire(ctx context.Context) error {
	if s.isEnabled.run(ctx) == nil {
		if err := s.disable.run(ctx); err != nil {
			return err
		}
	}
	if !s.running() {
		return nil
	}
	return s.stop.run(ctx)
}

// programs returns the service's binary, unless a package owns that, and the links to it such as kubectl.
func (s initSystem) programs() (paths []string) {
	if text, _ := os.ReadFile(s.file); !bytes.Contains(text, []byte("="+localBinary)) {
		return nil
	}
	beside, _ := filepath.Glob(filepath.Join(filepath.Dir(localBinary), "*"))
	for _, path := range beside {
		if target, _ := os.Readlink(path); target == localBinary {
			paths = append(paths, path)
		}
	}
	return append(paths, localBinary)
}
