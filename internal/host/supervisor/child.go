package supervisor

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"time"

	"rove/internal/base/fault"
	"rove/internal/base/health"
	"rove/internal/base/observe"
)

const (
	// stopGrace is how long a child has between SIGTERM and SIGKILL.
	stopGrace = 10 * time.Second
	// recovered is how long a child must stay up for its failure to be cleared.
	recovered = 3 * time.Second
	// stable is how long it must stay up for its back-off to start afresh.
	stable = 30 * time.Second
)

// State describes a child.
type State = health.Component

// Phase is where a child is in its life.
type Phase = health.Phase

// The phases.
const (
	Waiting = health.Waiting
	Running = health.Running
	Failed  = health.Failed
	Stopped = health.Stopped
)

// Child is a supervised process.
type Child struct {
	State observe.Value[State]

	spec   Spec
	parent *Supervisor
	stop   context.CancelFunc
	done   chan struct{}

	mu      sync.Mutex
	restart context.CancelFunc
	// entered is when the present phase began.
	entered time.Time
	// lastWords end the output of the last life that failed.
	lastWords string
}

// Running reports whether there is a process.
func (c *Child) Running() bool { return c.State.Get().Phase == Running }

// LastWords returns the end of what the child wrote before it last failed, unless it has been steady since.
func (c *Child) LastWords() string {
	if c.Steady() {
		return ""
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lastWords
}

// Steady reports whether the process is running, and has been for longer than one that fails at its start does.
func (c *Child) Steady() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.State.Get().Phase == Running && time.Since(c.entered) >= recovered
}

// Restart stops the process, if there is one, and has it prepared and started again.
func (c *Child) Restart() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.restart != nil {
		c.restart()
	}
}

// Stop stops the child for good, and waits until it has gone.
func (c *Child) Stop() {
	if c.spec.BeforeStop != nil && c.Running() {
		c.spec.BeforeStop()
	}
	c.stop()
	<-c.done
}

func (c *Child) supervise(ctx context.Context) {
	defer close(c.done)
	defer c.enter(Stopped, 0)
	// The kernel sends the parent-death signal when the thread that forked ends, not the process.
	runtime.LockOSThread()

	log := OpenLog(c.parent.LogDir, c.spec.Name)
	defer log.Close()
	code := health.ComponentFailed
	if c.spec.Optional {
		code = health.ServiceFailed
	}
	report := c.parent.Conditions.Reporter(code, c.spec.Name)
	defer report(nil)

	backoff := observe.Backoff{Min: 100 * time.Millisecond, Max: 10 * time.Second}
	for ctx.Err() == nil {
		life, restart := context.WithCancel(ctx)
		c.mu.Lock()
		c.restart = restart
		c.mu.Unlock()

		var last tail
		lasted, err := c.live(life, io.MultiWriter(&last, unfailing{log}), report)
		if life.Err() == nil {
			c.mu.Lock()
			c.lastWords = string(last.text)
			c.mu.Unlock()
			c.enter(Failed, 0)
			c.parent.Log.Warn("component failed", "component", c.spec.Name, "error", err)
			report(fault.Errorf("%s failed: %w%s", c.spec.Name, err, last.quote(log.Filename)).Remedy("%s", c.spec.Remedy))
			if lasted > stable {
				backoff.Reset()
			}
			observe.Sleep(life, backoff.Next())
		}
		restart()
	}
}

// live takes the child through one life, from preparation to exit.
func (c *Child) live(ctx context.Context, output io.Writer, report func(error)) (lasted time.Duration, err error) {
	c.enter(Waiting, 0)
	// This comes first, so that it is unpacked while the child waits, and what Prepare finds is still true at the start.
	executable, err := c.parent.Executable(c.spec.Name)
	if err != nil {
		return 0, err
	}
	args, err := c.spec.Prepare(ctx)
	if err != nil {
		return 0, err
	}
	cmd := exec.CommandContext(ctx, executable, args...)
	cmd.Args[0], cmd.Env, cmd.Dir = c.spec.Name, c.spec.Env, "/"
	cmd.Stdout, cmd.Stderr = output, output
	// In a group of its own the child does not get the terminal's Ctrl-C, so the order of stopping holds.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if c.spec.OwnMounts {
		cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWNS
	}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = stopGrace
	if c.spec.Outlives {
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		cmd.Cancel, cmd.WaitDelay = nil, 0
	}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	if c.spec.Optional {
		exposeToOOM(cmd.Process)
	}
	began := time.Now()
	c.enter(Running, cmd.Process.Pid)
	c.parent.Log.Info("component started", "component", c.spec.Name, "pid", cmd.Process.Pid)
	defer time.AfterFunc(recovered, func() { report(nil) }).Stop()

	err = c.wait(ctx, cmd)
	return time.Since(began), err
}

// wait returns why the process has ended, or has been left.
func (c *Child) wait(ctx context.Context, cmd *exec.Cmd) error {
	var left <-chan struct{}
	if c.spec.Outlives {
		left = ctx.Done()
	}
	ended := make(chan error, 1)
	go func() { ended <- cmp.Or(cmd.Wait(), errors.New("it exited")) }()
	select {
	case err := <-ended:
		return err
	case <-left:
		return ctx.Err()
	}
}

func (c *Child) enter(phase Phase, pid int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entered = time.Now()
	state := c.State.Get()
	state.Phase, state.PID = phase, pid
	if phase == Running {
		state.Starts++
	}
	c.State.Set(state)
}
