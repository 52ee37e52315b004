package wireguard

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"rove/internal/base/observe"
	"rove/internal/mesh/wireguard/plan"
)

// Keeper gives the process each plan. It starts one once a plan has peers, and never stops it.
type Keeper struct {
	Dir  plan.Dir
	Plan observe.Reader[plan.Plan]
	// Digest is that of the program, and Unpack returns its path. A process of the same program outlasts an upgrade.
	Digest string
	Unpack func() (path string, err error)
}

// Run keeps the process until ctx ends.
func (k Keeper) Run(ctx context.Context, report func(error)) {
	retry := observe.Backoff{Min: 100 * time.Millisecond, Max: 5 * time.Second}
	for {
		began := time.Now()
		err := k.keep(ctx, func() { report(nil) })
		if ctx.Err() != nil {
			return
		}
		report(err)
		if time.Since(began) > retry.Max {
			retry.Reset()
		}
		observe.Sleep(ctx, retry.Next())
	}
}

// keep serves one process, and returns why that has ended. It calls works once the process has lasted.
func (k Keeper) keep(ctx context.Context, works func()) error {
	life, end := context.WithCancelCause(ctx)
	defer end(nil)
	c, adopted, err := k.adopt(ctx)
	if err == nil && !adopted {
		if !k.needed() {
			works() // the last one's failure no longer matters
		}
		c, err = k.start(life, end)
	}
	if err != nil {
		return err
	}
	defer c.Close()
	go func() {
		_ = c.awaitEnd()
		if !adopted {
			observe.Sleep(life, time.Second) // for its last words
		}
		end(errors.New("the WireGuard process has ended"))
	}()
	defer time.AfterFunc(2*time.Second, works).Stop()
	observe.Reconciler[plan.Plan]{Want: k.Plan, Apply: func(_ context.Context, p plan.Plan) error {
		if err := c.send(p); err != nil {
			// It may have read a part of that.
			return c.kill()
		}
		return nil
	}}.Run(life)
	return context.Cause(life)
}

func (k Keeper) needed() bool { return len(k.Plan.Get().Peers) > 0 }

// edition sums up what a process cannot change while it runs.
func (k Keeper) edition() string {
	p := k.Plan.Get()
	sum := sha256.Sum256(fmt.Append(nil, k.Digest, p.Self, p.Port, p.Private))
	return fmt.Sprintf("%x", sum[:8])
}

// adopt returns the process that an earlier rove has left, if that will do. It ends any other.
func (k Keeper) adopt(ctx context.Context) (_ *call, adopted bool, _ error) {
	c, err := dial(ctx, k.Dir)
	if errors.Is(err, errAbsent) {
		return nil, false, nil
	}
	if c.readReport(ctx) == nil && c.report.Edition == k.edition() {
		return c, true, nil
	}
	defer c.Close()
	// The successor is made ready first, so that the gap is short.
	if _, err := k.Unpack(); err != nil {
		return nil, false, err
	}
	return nil, false, c.kill()
}

// start waits until a process is needed, and calls ended when that has exited.
func (k Keeper) start(ctx context.Context, ended func(error)) (c *call, err error) {
	if err := observe.Until(ctx, k.needed, k.Plan); err != nil {
		return nil, err
	}
	program, err := k.Unpack()
	if err != nil {
		return nil, err
	}
	var words bytes.Buffer
	cmd := exec.Command(program, k.edition())
	cmd.Args[0] = filepath.Base(program)
	cmd.Dir, cmd.Env, cmd.Stderr = "/", []string{}, &words
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = cmd.Wait()
		first, _, _ := strings.Cut(words.String(), "\n")
		ended(fmt.Errorf("the WireGuard process has ended: %s", cmp.Or(first, cmd.ProcessState.String())))
	}()
	err = observe.Poll(ctx, func(ctx context.Context) (err error) {
		c, err = dial(ctx, k.Dir)
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := c.readReport(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}
