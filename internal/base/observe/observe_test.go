package observe

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

var errFailed = errors.New("failed")

// journal notes what happened, and when.
type journal struct {
	t     *testing.T
	began time.Time
	mu    sync.Mutex
	notes []string
}

func newJournal(t *testing.T) *journal { return &journal{t: t, began: time.Now()} }

func (j *journal) note(format string, args ...any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.notes = append(j.notes, fmt.Sprintf(format, args...)+" at "+time.Since(j.began).String())
}

// after waits, and checks the notes since it was last called.
func (j *journal) after(d time.Duration, want ...string) {
	j.t.Helper()
	time.Sleep(d)
	synctest.Wait()
	j.mu.Lock()
	defer j.mu.Unlock()
	if !slices.Equal(j.notes, want) {
		j.t.Errorf("got %q, want %q", j.notes, want)
	}
	j.notes = nil
}

func TestOnlyAChangeWakes(t *testing.T) {
	var v Value[[]int]
	wake, cancel := Wake(View(v.Get, &v))
	v.Set([]int{1})
	v.Set([]int{2})
	if len(wake) != 1 {
		t.Fatal("a change did not wake")
	}
	<-wake
	v.Set([]int{2})
	if len(wake) != 0 {
		t.Fatal("an equal value woke")
	}
	cancel()
	v.Set([]int{3})
	if len(wake) != 0 {
		t.Fatal("a cancelled subscription woke")
	}
}

func TestLoopBacksOffAndStartsAfresh(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := newJournal(t)
		var result Value[error]
		go Loop{
			Inputs: []Source{&result}, Every: time.Minute,
			Step:   func(context.Context) error { return result.Get() },
			Report: func(err error) { j.note("%v", err) },
		}.Run(t.Context())
		j.after(time.Minute, "<nil> at 0s", "<nil> at 1m0s")
		result.Set(errFailed)
		j.after(6*time.Second, "failed at 1m0s", "failed at 1m0.1s", "failed at 1m0.3s", "failed at 1m0.7s", "failed at 1m1.5s", "failed at 1m3.1s", "failed at 1m5.1s")
		result.Set(nil)
		j.after(0, "<nil> at 1m6s")
		result.Set(errFailed)
		j.after(200*time.Millisecond, "failed at 1m6s", "failed at 1m6.1s")
	})
}

func TestLoopMissesNoChangeDuringAStep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := newJournal(t)
		var v Value[int]
		go Loop{Inputs: []Source{&v}, Step: func(ctx context.Context) error {
			j.note("%d", v.Get())
			Sleep(ctx, time.Second)
			return nil
		}}.Run(t.Context())
		j.after(0, "0 at 0s")
		v.Set(1)
		v.Set(2)
		j.after(time.Hour, "2 at 1s")
	})
}

func TestFollowEndsWorkBeforeItStartsAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := newJournal(t)
		var v Value[int]
		ctx, stop := context.WithCancel(t.Context())
		go Follow(ctx, func() bool { return v.Get() > 1 }, func(ctx context.Context, many bool) {
			j.note("start %t", many)
			<-ctx.Done()
			time.Sleep(time.Second)
			j.note("end %t", many)
		}, &v)
		v.Set(1)
		j.after(0, "start false at 0s")
		v.Set(2)
		j.after(time.Second, "end false at 1s", "start true at 1s")
		v.Set(3)
		j.after(time.Second)
		stop()
		j.after(time.Second, "end true at 3s")
	})
}

func TestWaitsEndWithTheContextsCause(t *testing.T) {
	ctx, fail := context.WithCancelCause(t.Context())
	fail(errFailed)
	if err := Until(ctx, func() bool { return false }); !errors.Is(err, errFailed) {
		t.Errorf("Until: %v", err)
	}
	if err := Poll(ctx, func(context.Context) error { return errors.New("not yet") }); !errors.Is(err, errFailed) {
		t.Errorf("Poll: %v", err)
	}
}

func TestPollSlowsDownToOnceASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tries []time.Time
		err := Poll(t.Context(), func(context.Context) error {
			tries = append(tries, time.Now())
			if len(tries) < 300 {
				return errFailed
			}
			return nil
		})
		if first, last := tries[1].Sub(tries[0]), tries[299].Sub(tries[298]); err != nil || first != 50*time.Millisecond || last != time.Second {
			t.Errorf("pauses of %s to %s: %v", first, last, err)
		}
	})
}

func TestReconcilerAppliesChangesFailuresAndResyncs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := newJournal(t)
		var v Value[int]
		go Reconciler[int]{Want: View(func() int { return v.Get() / 10 }, &v), Resync: time.Minute, Apply: func(_ context.Context, tens int) error {
			j.note("%d", tens)
			if tens == 2 {
				return errFailed
			}
			return nil
		}}.Run(t.Context())
		j.after(0, "0 at 0s")
		v.Set(5)
		j.after(time.Second)
		v.Set(10)
		j.after(2*time.Minute, "1 at 1s", "1 at 1m1s", "1 at 2m1s")
		v.Set(20)
		j.after(200*time.Millisecond, "2 at 2m1s", "2 at 2m1.1s")
		// The failure may have undone a part of what was applied before it.
		v.Set(10)
		j.after(0, "1 at 2m1.2s")
	})
}

func TestWorkersFollowTheirKeys(t *testing.T) {
	workers, lives := Workers[string]{}, map[string][]context.Context{}
	keep := func(keys ...string) error {
		return workers.Keep(t.Context(), slices.Values(keys), func(life context.Context, key string) error {
			lives[key] = append(lives[key], life)
			if key == "bad" {
				return errFailed
			}
			return nil
		})
	}
	if err := keep("stays", "goes", "bad"); !errors.Is(err, errFailed) {
		t.Errorf("got %v", err)
	}
	_ = keep("stays", "bad")
	if len(lives["stays"]) != 1 || lives["stays"][0].Err() != nil {
		t.Error("a wanted worker did not run on")
	}
	if lives["goes"][0].Err() == nil {
		t.Error("an unwanted worker runs on")
	}
	if len(lives["bad"]) != 2 || lives["bad"][0].Err() == nil {
		t.Error("a failed start was not ended and tried again")
	}
}
