package install

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"rove/internal/base/datadir"
	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/base/health"
	"rove/internal/base/hostcmd"
	"rove/internal/base/observe"
	"rove/internal/base/programs"
	"rove/internal/base/wellknown"
	"rove/internal/host/cri"
	"rove/internal/host/floatingip"
	"rove/internal/host/payload"
	"rove/internal/host/supervisor"
	"rove/internal/kube/component"
	"rove/internal/mesh/wire"
	"rove/internal/mesh/wireguard"
	"rove/internal/mesh/wireguard/plan"
)

// patience is above what rove's children may take to stop, one after the other.
const patience = 2 * time.Minute

// Stop ends the rove that runs in dir, however it was started, and waits until it has gone.
func Stop(ctx context.Context, dir datadir.Dir) error {
	// systemd would start one that is failing again, and OpenRC any. A service on another directory is left alone.
	if state, _ := hostcmd.Run(ctx, "systemctl", "show", "--value", "--property=SubState", service); state == "auto-restart\n" {
		_ = systemd.stop.run(ctx)
	}
	if openRC.running() && openRC.serves(dir) {
		_ = openRC.stop.run(ctx)
	}
	return terminate(ctx, dir)
}

// terminate signals the rove that runs in dir, and waits until it has gone.
func terminate(ctx context.Context, dir datadir.Dir) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	signalled := 0
	if observe.Poll(ctx, func(ctx context.Context) error {
		if !dir.Busy() {
			return nil
		}
		// A second signal would end it at once.
		if pid := listener(ctx, dir); pid > 0 && pid != signalled && unix.Kill(pid, unix.SIGTERM) == nil {
			signalled = pid
		}
		return os.ErrExist
	}) != nil {
		return fault.Errorf("the rove in %s has not stopped", dir).Remedy("run the command as root; if it hangs, kill it")
	}
	return nil
}

// listener returns the process behind the control socket, or zero.
func listener(ctx context.Context, dir datadir.Dir) (pid int) {
	conn, err := wire.Socket(dir.ControlSocket()).Open(ctx)
	if err != nil {
		return 0
	}
	defer conn.Close()
	if raw, err := conn.(*net.UnixConn).SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				pid = int(peer.Pid)
			}
		})
	}
	return pid
}

func children(dir datadir.Dir) *supervisor.Supervisor {
	executables := &payload.Executables{Dir: dir.Bin()}
	return &supervisor.Supervisor{Executable: executables.Path, LogDir: dir.Logs(), Conditions: &health.Conditions{}, Log: slog.New(slog.DiscardHandler)}
}

// otherKubelet reports, once rove has stopped, whether another Kubernetes runs here. Every kubelet has the same
// folder and rules.
func otherKubelet(ctx context.Context) bool {
	return wire.Listens(ctx, wellknown.Local(wellknown.KubeletHealthPort)) == nil || wire.Listens(ctx, wellknown.Local(wellknown.KubeletPort)) == nil
}

// borrowRuntime locks a stopped node's directory, and starts its containerd unless it uses another runtime.
func borrowRuntime(dir datadir.Dir) (release func(), err error) {
	lock, err := dir.Open()
	if err != nil {
		return nil, err
	}
	parent := children(dir)
	if fsutil.Exists(component.ContainerdConfig(dir)) {
		parent.Start(supervisor.Spec{
			Name: programs.Containerd, Env: component.Environ(programs.Containerd, dir, os.Environ()),
			Prepare: func(context.Context) ([]string, error) { return component.ContainerdArgs(dir), nil },
		})
	}
	return func() {
		parent.Close()
		lock.Close()
	}, nil
}

// relays reports whether this machine's WireGuard process, if there is one, is that of a server which runs no pods.
func relays(dir datadir.Dir) bool {
	return !fsutil.Exists(datadir.Running) && fsutil.Exists(filepath.Join(dir.Bin(), payload.WireGuard))
}

// StopContainers takes down the pods of a stopped node, through its runtime, with their DNS, and unmounts their volumes.
func StopContainers(ctx context.Context, dir datadir.Dir) error {
	if relays(dir) {
		return wireguard.End(ctx, plan.Host)
	}
	if running, _ := os.Readlink(datadir.Running); running != string(dir) {
		return nil // it has run none since the machine started
	}
	release, err := borrowRuntime(dir)
	if err != nil {
		return err
	}
	defer release()
	runtime, err := cri.Connect("")
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var last error
	if observe.Poll(ctx, func(ctx context.Context) error { last = runtime.RemovePods(ctx); return last }) != nil {
		return fault.Errorf("the containers were not stopped: %w", last).Remedy("see containerd's log in %s; a reboot stops them too", dir.Logs())
	}
	if err := errors.Join(endPodServices(ctx), floatingip.Kernel{Ledger: dir.FloatingIPs()}.ReleaseAll()); err != nil {
		return err
	}
	unhookShutdown(ctx)
	if otherKubelet(ctx) {
		return fsutil.Detach(datadir.Runtime)
	}
	return errors.Join(fsutil.Detach(filepath.Join(datadir.Kubelet, "pods")), fsutil.Detach(filepath.Join(datadir.Kubelet, "plugins")), fsutil.Detach(datadir.Runtime))
}
