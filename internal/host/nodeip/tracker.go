package nodeip

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"rove/internal/base/wellknown"
)

const (
	// settle lets the several kernel events of one change pass.
	settle = 250 * time.Millisecond
	// gap is how long an interface may be between two leases before a weaker address is taken instead.
	gap = 3 * time.Second
	// An address that appears flapLimit times within flapWindow has to last for calm to be believed.
	flapLimit  = 3
	flapWindow = 12 * time.Second
	calm       = 5 * time.Second
)

// State is the address that a node acts on.
type State struct {
	// Choice is zero until the first address is found.
	Choice
	// Lost means that Choice has left the host, and no other has settled yet.
	Lost bool
	// MTU is that of the chosen interface.
	MTU int
	// Waiting says what is absent, if the settings demand something that is.
	Waiting string
	// Usable is every address at which peers might reach the host. It is not damped: trying one is cheap.
	Usable []netip.Addr
	// Second is the node's address in another family, if it has one.
	Second netip.Addr
}

// With adds the state of the second family. A node that has no address there carries on without.
func (s State) With(second State) State {
	if second.Basis != NoNetwork && (second.Held() || second.Waiting == "") {
		s.Second = second.Addr
	}
	s.Waiting = cmp.Or(s.Waiting, second.Waiting)
	s.Usable = slices.Concat(s.Usable, second.Usable)
	return s
}

// Chosen returns the addresses that the Node shows.
func (s State) Chosen() []netip.Addr { return Valid(s.Addr, s.Second) }

// Valid leaves out the addresses that are zero.
func Valid(addrs ...netip.Addr) []netip.Addr {
	return slices.DeleteFunc(addrs, func(a netip.Addr) bool { return !a.IsValid() })
}

// Held reports whether the node has an address that the host still holds.
func (s State) Held() bool { return s.Addr.IsValid() && !s.Lost }

// Tracker turns snapshots into a State that is damped against flapping, since acting on a move
// restarts the kubelet.
type Tracker struct {
	Family wellknown.Family
	Pin    Pin
	// Remembered is the choice from before this start.
	Remembered Choice

	state     State
	floating  []netip.Addr
	candidate netip.Addr
	since     time.Time
	// appeared holds the recent times at which a new address became the candidate.
	appeared []time.Time
}

// Observe takes the network as it is now. If recheck is not zero, call again that much later even if
// nothing has changed.
func (t *Tracker) Observe(now time.Time, s Snapshot, evidence []netip.Addr) (state State, recheck time.Duration) {
	t.floating = Floating(s, t.floating)
	facts := Facts{Snapshot: s, Family: t.Family, Pin: t.Pin, Evidence: evidence, Previous: t.Remembered, Floating: t.floating}
	t.state.Usable = facts.Usable()
	t.state.Waiting = ""

	choice, err := Choose(facts)
	if err != nil {
		t.state.Waiting = err.Error()
	}
	t.noteCandidate(now, choice.Addr)
	if _, held := s.Find(t.state.Addr); !held && t.state.Addr.IsValid() && t.state.Basis != NoNetwork {
		t.state.Lost = true
	}
	if err != nil {
		return t.state, 0
	}
	if wait := t.hold(choice) - now.Sub(t.since); wait > 0 {
		return t.state, wait
	}
	iface, _ := s.Find(choice.Addr)
	t.state.Choice = choice
	t.state.Lost = false
	t.state.MTU = iface.MTU
	if choice.Basis == NoNetwork {
		t.state.MTU = 0
	} else {
		t.Remembered = choice
	}
	return t.state, 0
}

func (t *Tracker) noteCandidate(now time.Time, addr netip.Addr) {
	if addr == t.candidate {
		return
	}
	t.candidate = addr
	t.since = now
	t.appeared = slices.DeleteFunc(t.appeared, func(at time.Time) bool { return now.Sub(at) > flapWindow })
	if addr.IsValid() && !wellknown.IsNodeLocal(addr) && t.state.Addr.IsValid() {
		t.appeared = append(t.appeared, now)
	}
}

// hold is how long choice must have been the candidate before it is acted on.
func (t *Tracker) hold(choice Choice) time.Duration {
	switch {
	case !t.state.Addr.IsValid(), choice.Addr == t.state.Addr && !t.state.Lost:
		return 0
	case len(t.appeared) >= flapLimit:
		return calm
	case t.state.Lost && choice.Interface != t.state.Interface && choice.Basis != ByPeers:
		return gap
	}
	return settle
}

// Leading returns at most limit addresses that may lead to the node, the best first.
func (s State) Leading(advertised netip.Addr, external []netip.Addr, limit int) (addrs []netip.Addr) {
	first := []netip.Addr{advertised}
	if s.Basis == ByVPN {
		// A LAN is the shorter way, but the VPN has to make the list.
		lans := slices.DeleteFunc(slices.Clone(s.Usable), func(a netip.Addr) bool { return slices.Contains(s.Chosen(), a) })
		first = append(append(first, lans[:min(len(lans), limit/2)]...), s.Addr)
	} else if s.Held() {
		first = append(first, s.Addr)
	}
	for _, addr := range slices.Concat(first, external, s.Usable) {
		if addr.IsValid() && !wellknown.IsNodeLocal(addr) && !slices.Contains(addrs, addr) && len(addrs) < limit {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

// Demand is what the settings and the cluster ask of a node's addresses.
type Demand struct {
	// Families are the cluster's, the primary one first.
	Families []wellknown.Family
	// Ranges has at most one entry for each family.
	Ranges    []netip.Prefix
	Interface string
	OnVPN     bool
}

// Trackers returns one for each of the cluster's families, and for any other that is pinned.
func (d Demand) Trackers() (trackers []Tracker) {
	families := slices.Clone(d.Families)
	for _, r := range d.Ranges {
		if family := wellknown.FamilyOf(r.Addr()); !slices.Contains(families, family) {
			families = append(families, family)
		}
	}
	for _, family := range families {
		trackers = append(trackers, Tracker{Family: family, Pin: Pin{Range: family.PickRange(d.Ranges), Interface: d.Interface, OnVPN: d.OnVPN}})
	}
	return trackers
}
