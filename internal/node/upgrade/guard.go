package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"golang.org/x/sys/unix"

	"rove/internal/base/datadir"
	"rove/internal/base/failpoint"
	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/cluster/identity"
	"rove/internal/node/console"
	"rove/internal/node/upgrade/rollout"
)

// Guard is the old build while the new one is tried. It runs that as its child, and so needs nothing of it: a build that
// cannot be executed, crashes or hangs is found out alike. The installed binary stays the old one until the new has passed,
// so after a power cut the guard is what starts.
type Guard struct {
	Dir  datadir.Dir
	Node identity.ID
	// Installed is the path of the binary, and CommandLine the node's.
	Installed   string
	CommandLine []string
	// Ready returns why the node is not ready. It wraps ErrNoAnswer if the node says nothing at all.
	Ready func(context.Context) error
	// Steady is how long the node has to stay ready.
	Steady  time.Duration
	Console *console.Console
	// Started is called once the child runs.
	Started func()
}

// ErrNoAnswer is a node whose control socket is silent.
var ErrNoAnswer = errors.New("it does not answer")

// Sequel is what the process does after its guard.
type Sequel int

// The sequels.
const (
	// RunNode means that this binary is the one to run the node.
	RunNode Sequel = iota
	// StartAgain means that the installed one is.
	StartAgain
	// Exit means that the node has run, and has ended.
	Exit
)

// maxStarts ends the trial of a build that takes the machine down with it.
const maxStarts = 3

// Run tries the staged build, if a trial is due. One that stays goes on as this process's child until it ends.
func (g Guard) Run(ctx context.Context) (Sequel, error) {
	t, err := fsutil.Load[trial](trialFile(g.Dir))
	if errors.Is(err, os.ErrNotExist) || err == nil && t.Phase != rollout.Trying {
		return RunNode, nil
	}
	if err != nil {
		return Exit, fault.Errorf("%w", err).Remedy("an upgrade may have been under way: install the newer rove, and delete that file")
	}
	lock, err := g.lock()
	if err != nil {
		return Exit, err
	}
	defer lock.Close()
	own, err := digestOf(g.Installed)
	switch {
	case err != nil:
		return Exit, err
	case own == t.To.Program && t.Reason != "":
		return RunNode, g.drop(t, rollout.Kept, t.Reason)
	case own == t.To.Program:
		return RunNode, g.drop(t, rollout.Passed, "")
	case own != t.From.Program || t.Node != g.Node:
		return RunNode, g.drop(t, rollout.Rejected, "its binary or its data was replaced by other means")
	}
	return g.try(ctx, t)
}

// lock keeps a second rove from guarding the same trial, or from starting one beside a node that runs.
func (g Guard) lock() (*os.File, error) {
	folder, err := os.Open(g.Dir.Node())
	if err != nil {
		return nil, err
	}
	if unix.Flock(int(folder.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil || g.Dir.Busy() {
		folder.Close()
		return nil, fault.Errorf("another rove is running on %s", g.Dir).Remedy("stop it first; rove status shows what it is doing")
	}
	return folder, nil
}

func (g Guard) binary() binary { return binary(g.Installed) }

func (g Guard) drop(t trial, phase rollout.Phase, reason string) error {
	return errors.Join(t.end(g.Dir, phase, reason), g.binary().unstage())
}

func (g Guard) try(ctx context.Context, t trial) (Sequel, error) {
	if err := g.binary().intact(t.To.Program); err != nil {
		if noWay := t.wayBack(g.Dir); noWay != nil {
			return Exit, fault.Errorf("%w, and %w", err, noWay).Remedy("install rove %s", t.To.Rove)
		}
		return g.fail(ctx, t, nil, err)
	}
	if t.Starts >= maxStarts {
		return g.fail(ctx, t, nil, fmt.Errorf("it was started %d times, and never became ready", t.Starts))
	}
	t.Starts++
	if err := fsutil.Save(trialFile(g.Dir), t); err != nil {
		return g.fail(ctx, t, nil, err)
	}
	g.Console.Say("Trying rove %s in place of %s", t.To.Rove, t.From.Rove)
	c, err := startChild(g.binary(), g.CommandLine)
	if err != nil {
		return g.fail(ctx, t, nil, fmt.Errorf("it cannot be executed: %w", err))
	}
	g.Started()
	err = g.watch(ctx, c, time.Duration(t.Seconds)*time.Second)
	if errors.Is(err, errStopped) {
		return g.attend(ctx, c) // the trial goes on at the next start
	}
	if err != nil {
		return g.fail(ctx, t, c, err)
	}
	if err := g.keep(t, rollout.Passed); err != nil {
		return g.fail(ctx, t, c, err)
	}
	g.Console.Done("Upgraded to rove %s", t.To.Rove)
	return g.attend(ctx, c)
}

// errStopped is a trial that was ended by no fault of the build's.
var errStopped = errors.New("stopped")

// watch returns nil once the node has been ready for long enough.
func (g Guard) watch(ctx context.Context, c *child, limit time.Duration) error {
	began := time.Now()
	lastUnready := began
	answered := false
	for {
		select {
		case <-ctx.Done():
			return errStopped
		case <-c.ended:
			// Only a node that has answered can have been told to stop.
			err := c.result()
			if errors.Is(err, errRestart) || err == nil && answered {
				return errStopped
			}
			return cmp.Or(err, errors.New("it ended at once"))
		case <-time.After(min(g.Steady/10, time.Second)):
		}
		err := g.ask(ctx)
		answered = answered || !errors.Is(err, ErrNoAnswer)
		switch {
		case err == nil && time.Since(lastUnready) >= g.Steady && c.running():
			return nil
		case err == nil || ctx.Err() != nil:
		case time.Since(began) > limit:
			return fmt.Errorf("it was not ready within %s: %w", limit, err)
		default:
			lastUnready = time.Now()
		}
	}
}

func (g Guard) ask(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return g.Ready(ctx)
}

// keep installs the new build. If the outcome is not written then, the next start finds it by the binary.
func (g Guard) keep(t trial, phase rollout.Phase) error {
	if t.Reason != "" {
		_ = fsutil.Save(trialFile(g.Dir), t)
	}
	err := g.binary().adopt()
	if installed, _ := digestOf(g.Installed); err != nil && installed != t.To.Program {
		return fmt.Errorf("it cannot be installed: %w", err)
	}
	failpoint.Reach("upgrade/installed")
	if err := t.end(g.Dir, phase, t.Reason); err != nil {
		g.Console.Warn("The upgrade's outcome is noted only at the next start: %v", err)
	}
	return nil
}

// fail goes back to this build if the data allows. c is nil if the new one has not been started.
func (g Guard) fail(ctx context.Context, t trial, c *child, why error) (Sequel, error) {
	// The data is judged again once nothing can change it any more.
	if c != nil && t.wayBack(g.Dir) == nil {
		c.stop()
	}
	noWay := t.wayBack(g.Dir)
	if noWay == nil {
		g.Console.Warn("Going back to rove %s, since rove %s failed: %v", t.From.Rove, t.To.Rove, why)
		// Unstaged first: on a full disk that makes room for the note.
		return RunNode, errors.Join(g.binary().unstage(), t.end(g.Dir, rollout.RolledBack, why.Error()))
	}
	t.Reason = fmt.Sprintf("%v; it cannot go back, since %v", why, noWay)
	g.Console.Warn("rove %s failed: %s", t.To.Rove, t.Reason)
	err := g.keep(t, rollout.Kept)
	if c != nil && c.running() {
		return g.attend(ctx, c)
	}
	if err != nil {
		return Exit, fault.Errorf("rove %s: %w", t.To.Rove, err).Remedy("install it by hand")
	}
	return StartAgain, nil
}

// attend stands for the child until that ends.
func (g Guard) attend(ctx context.Context, c *child) (Sequel, error) {
	debug.FreeOSMemory()
	select {
	case <-c.ended:
	case <-ctx.Done():
		c.stop()
	}
	err := c.result()
	switch {
	case ctx.Err() != nil:
		return Exit, nil //nolint:nilerr // a stop was asked for
	case errors.Is(err, errRestart):
		return StartAgain, nil
	}
	return Exit, err
}
