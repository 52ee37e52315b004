package gctune

import (
	"testing"
	"time"
)

func TestPolicyFollowsTheLoad(t *testing.T) {
	idle, burst := reading{10 << 10, time.Millisecond, 0}, reading{50 << 20, time.Second, 0}
	var p policy
	var total reading
	for _, step := range []struct {
		what     string
		seconds  int
		each     reading
		want     setting
		releases int
	}{
		{"a start", 3, burst, setting{gcPercent: usual}, 0},
		{"idle after it", 60, idle, setting{gcPercent: least, oneCore: true}, 1},
		{"the first second of a burst", 1, burst, setting{gcPercent: most}, 0},
		{"a pause in it", 2, idle, setting{gcPercent: most}, 0},
		{"light work", 60, reading{400 << 10, 20 * time.Millisecond, 0}, setting{gcPercent: 39, oneCore: true}, 1},
		{"work that allocates nothing", 60, reading{0, time.Second, 0}, setting{gcPercent: least}, 0},
		{"a burst on a large heap", 5, reading{50 << 20, time.Second, 1 << 30}, setting{gcPercent: usual}, 0},
	} {
		var got setting
		releases := 0
		for range step.seconds {
			total = reading{total.allocated + step.each.allocated, total.cpu + step.each.cpu, step.each.live}
			if got = p.next(total); got.release {
				releases++
			}
		}
		if got != step.want || releases != step.releases {
			t.Errorf("%s: got %+v and %d releases, want %+v and %d", step.what, got, releases, step.want, step.releases)
		}
	}
}
