package observe

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestPacedChangesAreToldFirstAndLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s Signal
		wake, cancel := Wake(&s)
		defer cancel()
		go func() {
			for _, pause := range []int{0, 100, 100, 900, 5000} {
				time.Sleep(time.Duration(pause) * time.Millisecond)
				s.NotifyAtMost(time.Second)
			}
		}()
		began := time.Now()
		var woken []time.Duration
		for range 4 {
			<-wake
			woken = append(woken, time.Since(began))
		}
		if want := []time.Duration{0, time.Second, 2 * time.Second, 6100 * time.Millisecond}; !slices.Equal(woken, want) {
			t.Errorf("woken at %v, want %v", woken, want)
		}
	})
}
