package daemon

import (
	"context"
	"errors"
	"os"
	"slices"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/base/hostcmd"
	"rove/internal/base/programs"
	"rove/internal/mesh/wire"
)

const (
	// ShutdownUnit does nothing until systemd stops it, and then runs rove prepare-shutdown.
	ShutdownUnit = "rove-shutdown.service"
	// ownBinary links to the rove that ran last, so the unit holds no path that has to be quoted or can go stale.
	ownBinary = datadir.Runtime + "/rove"
)

// ScopeDropIns order each container's scope, if systemd keeps its cgroup. Otherwise systemd would signal the container,
// and end its sandbox, while ShutdownUnit was yet to run its hook.
var ScopeDropIns = []string{"/run/systemd/system/cri-containerd-.scope.d/rove.conf", "/run/systemd/system/crio-.scope.d/rove.conf"}

// UnderSystemd reports whether systemd is this machine's init system.
func UnderSystemd() bool { return fsutil.Exists("/run/systemd/system") }

// HookShutdown has systemd stop the pods when the host shuts down. Left alone, it would kill them last of all, after
// waiting 90 s for their shims. The unit is transient and outlives rove, as containers do, so it works however rove
// was started, and when rove has been stopped.
func (p *Process) HookShutdown(ctx context.Context) {
	if !UnderSystemd() {
		return
	}
	if err := hookShutdown(ctx); err != nil && ctx.Err() == nil {
		p.Warn("Pods will not be stopped gracefully when this host shuts down: %v", err)
	}
}

func hookShutdown(ctx context.Context) error {
	binary, err := Installed()
	if err != nil {
		return err
	}
	if err := errors.Join(os.RemoveAll(ownBinary), os.Symlink(binary, ownBinary)); err != nil {
		return err
	}
	if err := orderScopes(ctx); err != nil {
		return err
	}
	if _, inactive := hostcmd.Run(ctx, "systemctl", "is-active", ShutdownUnit); inactive == nil {
		return nil
	}
	_, err = hostcmd.Run(ctx, "systemd-run", "--unit="+ShutdownUnit, "--description=rove's pods, at shutdown",
		"--no-block", "--collect", "--remain-after-exit",
		// Units stop in reverse order, so these still serve the pods while they stop.
		"--property=After=rove.service network.target remote-fs.target dbus.service tailscaled.service containerd.service crio.service",
		"--property=IgnoreOnIsolate=yes",
		"--property=ExecStop=-"+ownBinary+" prepare-shutdown",
		"--property=TimeoutStopSec=120",
		"true")
	return err
}

// orderScopes reloads systemd, and so does that only once in a boot.
func orderScopes(ctx context.Context) error {
	if !slices.ContainsFunc(ScopeDropIns, func(path string) bool { return !fsutil.Exists(path) }) {
		return nil
	}
	for _, path := range ScopeDropIns {
		if err := fsutil.Write(path, []byte("[Unit]\nBefore="+ShutdownUnit+"\n"), 0o644); err != nil {
			return err
		}
	}
	_, err := hostcmd.Run(ctx, "systemctl", "daemon-reload")
	return err
}

// StopKubelet stops the kubelet until rove starts again, so that containers which are stopped stay so.
func (p *Process) StopKubelet(context.Context, wire.None) (wire.None, error) {
	kubelet := p.Children.Find(programs.Kubelet)
	if kubelet == nil {
		return wire.None{}, errors.New("this node has no kubelet yet")
	}
	kubelet.Stop()
	// These go on serving the pods, and are not started again once the shutdown has ended them.
	for _, name := range []string{programs.CoreDNS, programs.APIBalancer} {
		if dataPath := p.Children.Find(name); dataPath != nil {
			dataPath.Stop()
		}
	}
	return wire.None{}, nil
}
