// Package install puts rove on a machine as a systemd service, and takes it off again.
package install

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/base/hostcmd"
	"rove/internal/config"
	"rove/internal/node/console"
)

const (
	// packagedBinary belongs to a package manager, and is used where it is.
	packagedBinary = "/usr/bin/rove"
	localBinary    = "/usr/local/bin/rove"
	service        = "rove.service"
	unitFile       = "/etc/systemd/system/" + service
	environFile    = "/etc/rove/rove.env"
	// settingsKey, in the unit, names the main file of settings.
	settingsKey = "X-RoveSettings="
)

// unit does not wait for the network or for disks, since rove waits for whatever it lacks.
const unit = `# Written by rove install. To change it, run: systemctl edit rove
[Unit]
Description=rove %[1]s
After=network.target tailscaled.service
StartLimitIntervalSec=0
` + settingsKey + `%[3]s

[Service]
Type=notify
ExecStart=%[2]s
EnvironmentFile=-` + environFile + `
# Containers outlive rove, in cgroups that it manages.
KillMode=process
Delegate=yes
Restart=on-failure
RestartSec=5
RestartPreventExitStatus=2
LimitNOFILE=1048576
LimitNPROC=infinity
TasksMax=infinity

[Install]
WantedBy=multi-user.target
`

// quote makes one word of a unit's command line.
func quote(word string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "%", "%%", "$", "$$").Replace(word) + `"`
}

// SettingsFile returns the main file of settings of the service, or nothing if that is not installed.
func SettingsFile() string {
	text, _ := os.ReadFile(unitFile)
	_, rest, _ := strings.Cut(string(text), settingsKey)
	path, _, _ := strings.Cut(rest, "\n")
	return path
}

// DropIn is where settings are saved beside a main file. Like flags, it has the last word.
func DropIn(main string) string { return filepath.Join(main+".d", "zz-install.yaml") }

func underSystemd() bool { return fsutil.Exists("/run/systemd/system") }

type file struct {
	path    string
	content []byte
	mode    fs.FileMode
}

func files(settings config.Resolved) (all []file, err error) {
	binary := localBinary
	if running, _ := os.Executable(); running == packagedBinary {
		binary = packagedBinary
	}
	program, err := os.ReadFile("/proc/self/exe")
	main, absErr := filepath.Abs(settings.File)
	saved, saveErr := settings.Saved(DropIn(main))
	if strings.ContainsAny(main, "\n\r\\") {
		err = errors.New("a unit cannot name a file of settings with a line break or a backslash in its path")
	}
	if strings.ContainsAny(string(settings.DataDir), "\n\r") {
		err = errors.New("a unit cannot name a data directory with a line break in its path")
	}
	command := binary + " " + string(settings.Role)
	if main != config.DefaultFile {
		command += " --config " + quote(main)
	}
	all = []file{{binary, program, 0o755}, {DropIn(main), saved, fsutil.Private}, {unitFile, fmt.Appendf(nil, unit, settings.Role, command, main), 0o644}}

	var proxies []byte
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"} {
		if value := os.Getenv(name); value != "" {
			proxies = fmt.Appendf(proxies, "%s=%q\n", name, value)
		}
	}
	if proxies != nil {
		all = append(all, file{environFile, proxies, fsutil.Private})
	}
	return all, errors.Join(err, absErr, saveErr)
}

// Service installs the service and, unless told not to, has it run with what was installed.
func Service(ctx context.Context, settings config.Resolved, start bool, out *console.Console) error {
	if start && !underSystemd() {
		return fault.Errorf("this machine does not run systemd").
			Remedy("have its own init system run rove %s; in an image that is being built, give --no-start", settings.Role)
	}
	all, err := files(settings)
	if err != nil {
		return err
	}
	return apply(ctx, all, start, out)
}

// apply writes the files that differ, and has systemd take them up.
func apply(ctx context.Context, all []file, start bool, out *console.Console) error {
	changed := false
	for _, f := range all {
		if old, err := os.ReadFile(f.path); err == nil && bytes.Equal(old, f.content) {
			continue
		}
		if err := fsutil.Copy(f.path, bytes.NewReader(f.content), f.mode); err != nil {
			return err
		}
		changed = true
		out.Done("Wrote %s", f.path)
	}
	var steps []string
	if _, disabled := hostcmd.Run(ctx, "systemctl", "is-enabled", service); disabled != nil {
		steps = append(steps, "enable "+service)
	}
	if _, stopped := hostcmd.Run(ctx, "systemctl", "is-active", service); start && (changed || stopped != nil) {
		steps = append(steps, "daemon-reload", "restart "+service)
	}
	for _, step := range steps {
		if _, err := hostcmd.Run(ctx, "systemctl", strings.Fields(step)...); err != nil {
			return fault.Errorf("%w", err).Remedy("journalctl -u rove shows why")
		}
		out.Done("systemctl %s", step)
	}
	if !changed && steps == nil {
		out.Done("rove is installed with these settings already")
	}
	return nil
}
