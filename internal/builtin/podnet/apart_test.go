package podnet

import (
	"net/netip"
	"testing"
	"time"

	"rove/internal/cluster/identity"
)

// untilApart tries a peer that never answers, and returns how long that took.
func untilApart(v *verdicts, began time.Time, s subject) time.Duration {
	for now := began; ; {
		_, next := v.due(now, []subject{s})
		if v.apart[s.ID] {
			return now.Sub(began)
		}
		now = next
	}
}

func TestHowLongVXLANIsGiven(t *testing.T) {
	began := time.Unix(1e9, 0)
	nat := pairing{outsideTo: netip.MustParseAddr("203.0.113.1")}
	for _, row := range []struct {
		name string
		subject
		worked bool
		want   time.Duration
	}{
		{"on one network", subject{}, false, 5 * time.Second},
		{"across NAT", subject{pairing: nat}, false, 500 * time.Millisecond},
		{"across NAT that it has crossed", subject{pairing: nat}, true, 7 * time.Second},
		{"on a slow uplink", subject{slow: true}, false, 15 * time.Second},
	} {
		v := &verdicts{apart: map[identity.ID]bool{}}
		if v.due(began, []subject{row.subject}); row.worked {
			v.answered(began, row.ID, began)
		}
		if got := untilApart(v, began, row.subject); got != row.want {
			t.Errorf("%s: got %s", row.name, got)
		}
	}
}

func TestOnlyAFreshAnswerBringsVXLANBack(t *testing.T) {
	began, peer := time.Unix(1e9, 0), subject{Site: Site{ID: "peer"}}
	v := &verdicts{apart: map[identity.ID]bool{}}
	later := began.Add(untilApart(v, began, peer))
	v.due(later, nil)
	peer.to = netip.MustParseAddr("10.1.0.3")
	v.due(later, []subject{peer})
	if v.answered(later, peer.ID, began); !v.apart[peer.ID] {
		t.Error("an absence, a move or an answer from before it was enough")
	}
	if v.answered(later, peer.ID, later); v.apart[peer.ID] {
		t.Error("an answer was not enough")
	}
}

func TestASleepIsOneMiss(t *testing.T) {
	began, peers := time.Unix(1e9, 0), []subject{{}}
	v := &verdicts{apart: map[identity.ID]bool{}}
	v.due(began, peers)
	if v.due(began.Add(time.Hour), peers); len(v.apart) > 0 {
		t.Error("the peer is apart")
	}
}
