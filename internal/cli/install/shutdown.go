package install

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"rove/internal/base/datadir"
	"rove/internal/base/fault"
	"rove/internal/base/hostcmd"
	"rove/internal/base/observe"
	"rove/internal/host/cri"
	"rove/internal/mesh/datapath"
	"rove/internal/mesh/wire"
	"rove/internal/mesh/wireguard"
	"rove/internal/mesh/wireguard/plan"
	"rove/internal/node/adminapi"
	"rove/internal/node/daemon"
)

// runtimeStart is how long a shutdown waits for the container runtime to answer.
const runtimeStart = 30 * time.Second

// PrepareShutdown stops this machine's pods gracefully, and then their DNS. A rove that is running starts neither
// until it is restarted.
func PrepareShutdown(ctx context.Context) error {
	// A person may stop the unit that runs this, or match it with rove*.
	if staysUp(ctx) {
		return fault.Errorf("this host is not shutting down, so its pods keep running").Remedy("to stop them, run rove stop --all")
	}
	running, err := os.Readlink(datadir.Running)
	if errors.Is(err, os.ErrNotExist) {
		return nil // none has run since the machine started
	}
	if err != nil {
		return err
	}
	dir := datadir.Dir(running)
	if _, err := adminapi.StopKubelet.Call(ctx, wire.Socket(dir.ControlSocket()), wire.None{}); err == nil {
		// A rove that is not the service may be stopped meanwhile, and its runtime with it.
		if err := stopPods(ctx); err == nil || dir.Busy() {
			return err
		}
	}
	if err := terminate(ctx, dir); err != nil {
		return err
	}
	release, err := borrowRuntime(dir)
	if err != nil {
		return err
	}
	defer release()
	return stopPods(ctx)
}

// staysUp reports whether systemd says that the host is not shutting down.
func staysUp(ctx context.Context) bool {
	if !daemon.UnderSystemd() {
		return false
	}
	state, err := hostcmd.Run(ctx, "systemctl", "show", "--value", "--property=SystemState")
	return err == nil && state != "stopping\n"
}

func stopPods(ctx context.Context) error {
	runtime, err := cri.Connect("")
	if err != nil {
		return err
	}
	starting, cancel := context.WithTimeout(ctx, runtimeStart)
	defer cancel()
	if observe.Poll(starting, runtime.Answers) != nil {
		return fault.Errorf("the container runtime does not answer, so the pods were not stopped").Remedy("see its log")
	}
	if err := runtime.StopPods(ctx); err != nil {
		return err
	}
	return endPodServices(ctx)
}

// endPodServices ends the processes that outlive rove for the sake of pods.
func endPodServices(ctx context.Context) error {
	return errors.Join(datapath.Host.End(ctx), wireguard.End(ctx, plan.Host))
}

// unhookShutdown ends the unit that a node which ran pods has left to systemd.
func unhookShutdown(ctx context.Context) {
	if staysUp(ctx) {
		_, _ = hostcmd.Run(ctx, "systemctl", "stop", daemon.ShutdownUnit) // it fails if there is none
		for _, path := range daemon.ScopeDropIns {
			_ = os.Remove(path) // a reboot would remove it too
			_ = os.Remove(filepath.Dir(path))
		}
	}
}
