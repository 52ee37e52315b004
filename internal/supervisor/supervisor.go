// Package supervisor runs a node's components as child processes.
package supervisor

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	"rove/internal/health"
)

// Spec describes a child.
type Spec struct {
	// Name is the child's argv[0], which selects the program, and the name of its log.
	Name string
	// Prepare runs before every start. It blocks until what the child needs answers, and returns the
	// child's arguments.
	Prepare func(context.Context) ([]string, error)
	Env     []string
}

// Supervisor starts children, starts them again when they exit, and stops them in reverse order.
// No child outlives the supervisor's process.
type Supervisor struct {
	Executable string
	LogDir     string
	Board      *health.Board
	Log        *slog.Logger

	mu       sync.Mutex
	children []*Child
}

// Start takes charge of a child, and does not wait for it.
func (s *Supervisor) Start(spec Spec) *Child {
	ctx, stop := context.WithCancel(context.Background())
	child := &Child{spec: spec, parent: s, stop: stop, done: make(chan struct{})}
	child.State.Set(State{Name: spec.Name, Phase: Waiting})
	s.mu.Lock()
	s.children = append(s.children, child)
	s.mu.Unlock()
	go child.supervise(ctx)
	return child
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

func (s *Supervisor) list() []*Child {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.children)
}
