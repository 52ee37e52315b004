package mesh

import (
	"fmt"
	"testing"
	"time"

	"rove/internal/cluster/identity"
	"rove/internal/mesh/link"
)

func TestHowLongARushLasts(t *testing.T) {
	const pace, ms = time.Second, time.Millisecond
	for name, row := range map[string]struct {
		links, nodes int
		apart        time.Duration
		// left is how much of the rush remains at the last link.
		left time.Duration
	}{
		"too few nodes":        {19, 19, 0, 0},
		"enough at once":       {20, 20, 0, pace},
		"enough within a pace": {100, 100, 10 * ms, 810 * ms},
		"a trickle":            {100, 100, 60 * ms, 0},
		"a few that flap":      {1000, 19, ms, 0},
	} {
		var a arrivals
		now := time.Now()
		for i := range row.links {
			now = now.Add(row.apart)
			a = a.with(arrival{identity.ID(fmt.Sprint(i % row.nodes)), now})
		}
		if left := max(a.rushEnds(pace).Sub(now), 0); left != row.left {
			t.Errorf("%s: %v are left, not %v", name, left, row.left)
		}
	}
}

func TestAnAgentHasOnePlaceInLine(t *testing.T) {
	told, older, newer := Linked{Link: &link.Link{}}, Linked{Link: &link.Link{}, queued: true}, Linked{Link: &link.Link{}, queued: true}
	links := []Linked{told, older, newer}
	if !firstInLine(older.Link, links) || firstInLine(newer.Link, links) {
		t.Error("of two links that wait, only the older should be in line")
	}
}
