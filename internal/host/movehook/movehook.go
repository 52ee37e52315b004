// Package movehook runs a person's program when the node's address has changed.
package movehook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"rove/internal/base/fsutil"
	"rove/internal/base/observe"
	"rove/internal/host/nodeip"
)

const (
	slowAfter = 10 * time.Second
	limit     = 5 * time.Minute
)

// Hook runs the program until it has succeeded with the present address, also after a move while the machine was off.
// Nothing waits for it.
type Hook struct {
	Program string
	// Env is its environment, to which the addresses are added.
	Env     []string
	Node    string
	Address observe.Reader[nodeip.State]
	// Memory is the file with the addresses of its last success.
	Memory string
	// Output takes what it prints.
	Output io.Writer
	// Report is told that it is slow or has failed, and nil once that is over.
	Report func(error)
}

// place is where a node is.
type place struct {
	Addr      netip.Addr `json:"address"`
	Second    netip.Addr `json:"second,omitzero"`
	Interface string     `json:"interface"`
}

// memory is the place of the last success.
type memory struct {
	place
	// InDoubt means that a later run may have taken effect, so that a move back has to be told too.
	InDoubt bool `json:"inDoubt,omitempty"`
}

// Run runs until ctx ends. A run for an address that the node has left is killed.
func (h Hook) Run(ctx context.Context) {
	observe.Follow(ctx, h.place, h.tell, h.Address)
}

// place is zero while the node has no network.
func (h Hook) place() place {
	state := h.Address.Get()
	if !state.Held() || state.Basis == nodeip.NoNetwork {
		return place{}
	}
	return place{state.Addr, state.Second, state.Interface}
}

func (h Hook) tell(ctx context.Context, now place) {
	former, _ := fsutil.Load[memory](h.Memory) // without it, the program is told again
	if !now.Addr.IsValid() || now.Addr == former.Addr && now.Second == former.Second && !former.InDoubt {
		h.Report(nil)
		return
	}
	_ = fsutil.Save(h.Memory, memory{former.place, true}) // the next one shows a failure
	retry := observe.Backoff{Min: 5 * time.Second, Max: 10 * time.Minute}
	for {
		err := h.run(ctx, former.place, now)
		if err == nil {
			h.Report(fsutil.Save(h.Memory, memory{place: now}))
			return
		}
		if ctx.Err() != nil {
			return
		}
		h.Report(fmt.Errorf("the on-move program %s failed for %s, and is tried again: %w", h.Program, now.Addr, err))
		if !observe.Sleep(ctx, retry.Next()) {
			return
		}
	}
}

func (h Hook) run(ctx context.Context, former, now place) error {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("it was killed after %s", limit))
	defer cancel()
	cmd := exec.CommandContext(ctx, h.Program)
	cmd.Env = slices.Concat(h.Env, []string{
		"MOVE_NODE=" + h.Node, "MOVE_INTERFACE=" + now.Interface,
		"MOVE_OLD_ADDRESS=" + text(former.Addr), "MOVE_NEW_ADDRESS=" + text(now.Addr),
		"MOVE_OLD_SECOND_ADDRESS=" + text(former.Second), "MOVE_NEW_SECOND_ADDRESS=" + text(now.Second),
	})
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = h.Output, h.Output, time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	if err := cmd.Start(); err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()
	for slow := time.After(slowAfter); ; {
		select {
		case <-slow:
			h.Report(fmt.Errorf("the on-move program %s has run for over %s", h.Program, slowAfter))
		case err := <-done:
			if err == nil || errors.Is(err, exec.ErrWaitDelay) { // it has left something running, as it may
				return nil
			}
			return cmp.Or(context.Cause(ctx), err)
		}
	}
}

func text(addr netip.Addr) string {
	if !addr.IsValid() {
		return ""
	}
	return addr.String()
}
