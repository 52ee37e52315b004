package programs

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"rove/internal/base/gctune"
)

// Mains are an executable's programs, by name. Each reads os.Args.
type Mains map[string]func() (exitStatus int)

// slack is how late an idle program's timers may be. Most of an idle node's processor time goes on waking for these
// programs' hundreds of timers. etcd's must stay well below its heartbeat of 100 ms. containerd has none, since
// containers would inherit it.
var slack = map[string]time.Duration{
	APIServer: 50 * time.Millisecond, ControllerManager: 50 * time.Millisecond, Scheduler: 50 * time.Millisecond,
	MetricsServer: 50 * time.Millisecond, Kubelet: 20 * time.Millisecond, Etcd: 10 * time.Millisecond,
}

// Run runs the one that argv[0] names.
func (m Mains) Run() (exitStatus int) {
	name := filepath.Base(os.Args[0])
	main := m[name]
	if main == nil {
		fmt.Fprintln(os.Stderr, "rove starts this program when it needs it")
		return 2
	}
	// Otherwise ps and top would show the number of a file descriptor.
	_ = os.WriteFile("/proc/self/comm", []byte(name), 0)
	if name != Kubectl && name != Ctr {
		gctune.Govern(slack[name])
	}
	return main()
}
