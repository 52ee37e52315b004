package chaos

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/anishathalye/porcupine"
)

// Outcome is what a client learnt of a compare-and-swap.
type Outcome int

// The outcomes.
const (
	Done Outcome = iota
	Refused
	Unknown
)

// Op is a call on one register, which starts empty. Every value that is written is unique.
type Op struct {
	// Value is what was read, or what was to be written over Expected.
	Write           bool
	Value, Expected string
	Outcome         Outcome
	Began, Ended    time.Duration
}

var register = porcupine.Model{
	Init: func() any { return "" },
	Step: func(state, input, _ any) (bool, any) {
		switch op := input.(Op); {
		case !op.Write:
			return state == op.Value, state
		case op.Outcome == Refused:
			return state != op.Expected, state
		default:
			return state == op.Expected, op.Value
		}
	},
}

// Linearizable returns why no order of the calls explains what they saw. The last call has to be a read.
//
// A write replaces only a value that was read. So one of unknown outcome took effect if and only if its value was
// read, and may have done so at any later time.
func Linearizable(history []Op) error {
	read := map[string]bool{}
	for _, op := range history {
		read[op.Value] = read[op.Value] || !op.Write
	}
	var calls []porcupine.Operation
	for _, op := range history {
		if op.Outcome == Unknown {
			op.Ended = math.MaxInt64
		}
		if op.Outcome != Unknown || read[op.Value] {
			calls = append(calls, porcupine.Operation{Input: op, Call: int64(op.Began), Return: int64(op.Ended)})
		}
	}
	if result := porcupine.CheckOperationsTimeout(register, calls, 5*time.Minute); result != porcupine.Ok {
		return fmt.Errorf("the history of %d calls is not shown to be linearizable: %s", len(calls), result)
	}
	return nil
}

// Watcher follows what one watch, resumed as often as need be, delivers.
type Watcher struct {
	// Revision is the last that it has seen.
	Revision int64
	created  map[string]bool
	faults   []error
}

// Event takes one change.
func (w *Watcher) Event(name string, revision int64) {
	if revision <= w.Revision {
		w.faults = append(w.faults, fmt.Errorf("the watch gave %s at revision %d, after %d", name, revision, w.Revision))
	}
	w.Listed(map[string]int64{name: revision}, revision)
}

// Listed takes a fresh list, after a server said that the watch cannot go on. That does not excuse what the
// watch had passed over before.
func (w *Watcher) Listed(objects map[string]int64, revision int64) {
	if w.created == nil {
		w.created = map[string]bool{}
	}
	for name, at := range objects {
		w.created[name] = w.created[name] || at > w.Revision
	}
	w.Revision = max(w.Revision, revision)
}

// Gaps returns what is wrong, given the objects whose creation was acknowledged.
func (w *Watcher) Gaps(acknowledged []string) error {
	faults := w.faults
	for _, name := range acknowledged {
		if !w.created[name] {
			return errors.Join(append(faults, fmt.Errorf("the watch never gave %s", name))...)
		}
	}
	return errors.Join(faults...)
}
