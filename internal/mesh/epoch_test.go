package mesh

import (
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"rove/internal/base/health"
	"rove/internal/mesh/beacon"
)

func TestSupersededStandsWhileALaterEpochIsHeard(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		watch := epochWatch{conditions: &health.Conditions{}}
		defer watch.stop()
		for i, step := range []struct {
			heard  uint64
			stands bool
		}{{0, false}, {5, false}, {6, true}, {6, true}, {5, false}} {
			watch.hear(beacon.Beacon{Epoch: step.heard}, netip.IPv6Loopback(), 5)
			time.Sleep(supersededFor * 2 / 3)
			if got := watch.conditions.List(); (len(got) > 0) != step.stands {
				t.Errorf("step %d: got %v", i, got)
			}
		}
	})
}
