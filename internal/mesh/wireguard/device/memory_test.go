package device

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAReaderWaitsForRoomButNotForAFlood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, began := reader{gate: newGate()}, time.Now()
		r.enter(window + 1)
		time.AfterFunc(time.Millisecond, func() { r.leave(1) })
		if r.await(nil); time.Since(began) != time.Millisecond {
			t.Errorf("room came after 1 ms, and it waited %s", time.Since(began))
		}
		for range 100 {
			r.enter(window + 1)
			r.await(nil)
		}
		if took := time.Since(began); took > 3*lostAfter {
			t.Errorf("dropped packets cost %s", took)
		}
	})
}
