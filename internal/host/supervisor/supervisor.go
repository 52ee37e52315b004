// Package supervisor runs a node's components as child processes.
package supervisor

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"sync"
	"syscall"

	"rove/internal/base/health"
)

// Spec describes a child.
type Spec struct {
	// Name is the child's argv[0], which selects the program, and the name of its log.
	Name string
	// Prepare runs before every start. It blocks until what the child needs answers, and returns the
	// child's arguments.
	Prepare func(context.Context) ([]string, error)
	Env     []string
	// OwnMounts gives the child a copy of the mount table to change.
	OwnMounts bool
	// Remedy, if any, is shown with each failure.
	Remedy string
	// Optional is a child that the node can run pods without.
	Optional bool
	// BeforeStop, if set, runs before a running child is stopped for good.
	BeforeStop func()
	// Outlives is a child that is never stopped, only left. It has to exit by itself once another has taken its place.
	Outlives bool
}

// Supervisor starts children, starts them again when they exit, and stops them in reverse order.
// Unless its Spec says so, no child outlives the supervisor's process.
type Supervisor struct {
	// Executable returns the file to run for a child or a job of some name.
	Executable func(name string) (path string, err error)
	LogDir     string
	Conditions *health.Conditions
	Log        *slog.Logger

	mu       sync.Mutex
	children []*Child
	closed   bool
}

// Start takes charge of a child, and does not wait for it.
func (s *Supervisor) Start(spec Spec) *Child {
	ctx, stop := context.WithCancel(context.Background())
	child := &Child{spec: spec, parent: s, stop: stop, done: make(chan struct{})}
	child.State.Set(State{Name: spec.Name, Phase: Waiting, Optional: spec.Optional})
	s.mu.Lock()
	if s.children = append(s.children, child); s.closed {
		stop()
	}
	s.mu.Unlock()
	go child.supervise(ctx)
	return child
}

// Dismiss stops a child, and forgets it.
func (s *Supervisor) Dismiss(child *Child) {
	child.Stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.children = slices.DeleteFunc(s.children, func(c *Child) bool { return c == child })
}

// Job runs a program to its end, in an empty folder of its own. If it fails, what it wrote to
// standard output is the error.
func (s *Supervisor) Job(ctx context.Context, name string, env []string, input []byte, args ...string) error {
	executable, err := s.Executable(name)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "rove-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	log := OpenLog(s.LogDir, name)
	defer log.Close()
	// The kernel sends the parent-death signal when the thread that forked ends, not the process.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var output tail
	cmd := exec.CommandContext(ctx, executable, args...)
	cmd.Args[0], cmd.Dir, cmd.Env = name, dir, append([]string{"PATH=" + os.Getenv("PATH")}, env...)
	cmd.Env = append(cmd.Env, "HOME="+dir)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(input), &output, unfailing{log}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return err
	}
	exposeToOOM(cmd.Process)
	if err = cmd.Wait(); err != nil && len(output.text) > 0 {
		return fmt.Errorf("%.1000s", bytes.TrimSpace(output.text))
	}
	return err
}

// States describes the children, in the order in which they were given.
func (s *Supervisor) States() []State {
	states := []State{}
	for _, child := range s.list() {
		states = append(states, child.State.Get())
	}
	return states
}

// Stop stops every child, the last one first.
func (s *Supervisor) Stop() {
	for _, child := range slices.Backward(s.list()) {
		child.Stop()
	}
}

// Close is Stop, after which no child starts.
func (s *Supervisor) Close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.Stop()
}

func (s *Supervisor) list() []*Child {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.children)
}
