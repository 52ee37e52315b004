package observe

import (
	"context"
	"math"
	"reflect"
	"time"
)

// Reader is a value that others may follow, but not set.
type Reader[T any] interface {
	Source
	Get() T
}

// View returns a Reader of what get derives from the inputs.
func View[T any](get func() T, inputs ...Source) Reader[T] { return view[T]{get, inputs} }

type view[T any] struct {
	get    func() T
	inputs []Source
}

func (v view[T]) Get() T { return v.get() }

func (v view[T]) Subscribe(wake chan<- struct{}) (cancel func()) { return subscribe(wake, v.inputs) }

// Reconciler is a Loop for work that costs more than deciding on it. Apply runs only when what is wanted changes.
type Reconciler[T any] struct {
	Want  Reader[T]
	Apply func(context.Context, T) error
	// Resync, if set, applies an unchanged value again this often, for drift that nothing announces.
	Resync time.Duration
	// Report, if set, is told the result of each step.
	Report func(error)
}

// Run reconciles until ctx ends.
func (r Reconciler[T]) Run(ctx context.Context) {
	var applied *T
	var due Value[bool]
	resync := time.AfterFunc(math.MaxInt64, func() { due.Set(true) })
	defer resync.Stop()
	Loop{Inputs: []Source{r.Want, &due}, Report: r.Report, Step: func(ctx context.Context) error {
		want := r.Want.Get()
		if applied != nil && !due.Get() && reflect.DeepEqual(want, *applied) {
			return nil
		}
		applied = nil
		if err := r.Apply(ctx, want); err != nil {
			return err
		}
		applied = &want
		due.Set(false)
		if r.Resync > 0 {
			resync.Reset(InStep(r.Resync))
		}
		return nil
	}}.Run(ctx)
}
