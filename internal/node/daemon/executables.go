package daemon

import (
	"context"
	"sync"
	"time"

	"rove/internal/base/fsutil"
	"rove/internal/base/observe"
	"rove/internal/base/programs"
	"rove/internal/host/payload"
)

// executables are kept in the data directory. If that cannot be arranged they go into memory, and the log says why.
// Nothing is made until one is needed, so a node whose join is refused leaves nothing behind.
func (p *Process) executables() func(program string) (string, error) {
	prepared := sync.OnceValue(func() *payload.Executables {
		bin := p.Config.DataDir.Bin()
		if fsutil.MakeDir(bin, 0o755) == nil {
			_ = payload.AllowExec(bin)
			payload.Sweep(bin)
		}
		return &payload.Executables{Dir: bin, Keep: true, Log: p.Log}
	})
	return func(program string) (string, error) { return prepared().Path(program) }
}

// UnpackAhead unpacks executables before they are needed. Whoever needs one meets any failure again.
func (p *Process) UnpackAhead(ctx context.Context) {
	// The largest takes the longest, and both roles need it.
	_, _ = p.Children.Executable(programs.Kubelet)
	// This one is needed just as the API server is ready, and the cores are idle before that.
	if p.Config.RunsPods() {
		_, _ = p.Children.Executable(programs.CoreDNS)
	}
	// A user who may not write in the data directory would unpack kubectl for each command. The start goes first.
	if p.Config.IsServer() && observe.Sleep(ctx, 15*time.Second) {
		_ = payload.Unpack(p.Config.DataDir.Bin(), programs.Executable(programs.Kubectl))
	}
}
