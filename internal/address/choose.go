package address

import (
	"fmt"
	"net/netip"
	"slices"

	"rove/internal/network"
)

// Basis is the kind of evidence that a choice rests on.
type Basis string

// From the strongest to the weakest.
const (
	BySetting    Basis = "setting"
	ByPeers      Basis = "peers"
	DefaultRoute Basis = "default-route"
	OnlyUsable   Basis = "usable"
	NoNetwork    Basis = "no-network"
)

// Choice is a node's address, and why.
type Choice struct {
	Addr   netip.Addr `json:"address"`
	Card   string     `json:"card"`
	Basis  Basis      `json:"basis"`
	Reason string     `json:"reason"`
}

// Pin is what the settings demand. Either field may be zero.
type Pin struct {
	Range netip.Prefix
	Card  string
}

// Facts is everything that a choice depends on.
type Facts struct {
	Snapshot
	Pin Pin
	// Evidence holds this host's end of each connection with a peer.
	Evidence []netip.Addr
	// Previous is the last choice, perhaps from before a restart.
	Previous Choice
	// Floating is the result of Floating for the snapshot.
	Floating []netip.Addr
}

// Absent is a pinned address that the host does not have. The answer is to wait.
type Absent struct{ Pin Pin }

func (a Absent) Error() string {
	switch r := a.Pin.Range; {
	case !r.IsValid():
		return fmt.Sprintf("waiting for an address on %s, as node-iface says", a.Pin.Card)
	case r.IsSingleIP():
		return fmt.Sprintf("waiting for the address %s%s, as node-ip says", r.Addr(), on(a.Pin.Card))
	default:
		return fmt.Sprintf("waiting for an address in %s%s, as node-ip says", r, on(a.Pin.Card))
	}
}

func on(card string) string {
	if card == "" {
		return ""
	}
	return " on " + card
}

// Contradiction reports whether node-ip names an address that is on another card than node-iface names.
func (p Pin) Contradiction(s Snapshot) error {
	if !p.Range.IsValid() || p.Card == "" || len(Facts{Snapshot: s, Pin: p}.candidates()) > 0 {
		return nil
	}
	for _, c := range (Facts{Snapshot: s, Pin: Pin{Range: p.Range}}).candidates() {
		return fmt.Errorf("node-ip selects %s on %s, but node-iface is %s", c.Addr, c.Card, p.Card)
	}
	return nil
}

// Floating returns the /32 addresses known to be virtual: those beside an ordinary address now, and
// those known before that are still there. One stays virtual while its card is between leases.
func Floating(s Snapshot, before []netip.Addr) (floating []netip.Addr) {
	for _, card := range s.Cards {
		for _, a := range card.Addrs {
			if a.IsSingleIP() && (card.virtual(a) || slices.Contains(before, a.Addr())) {
				floating = append(floating, a.Addr())
			}
		}
	}
	return floating
}

// Choose picks the node's address. Its only error is Absent.
func Choose(f Facts) (Choice, error) {
	candidates := f.candidates()
	pinned := f.Pin != Pin{}
	switch {
	case len(candidates) == 0 && pinned:
		return Choice{}, Absent{f.Pin}
	case len(candidates) == 0:
		return Choice{network.NodeLocal, "lo", NoNetwork, "this host has no network"}, nil
	}
	choice := f.best(candidates)
	if pinned {
		choice.Basis, choice.Reason = BySetting, "node-iface selects it"
		if f.Pin.Range.IsValid() {
			choice.Reason = "node-ip selects it"
		}
	}
	return choice, nil
}

// Usable returns every address that could be chosen if nothing were pinned.
func (f Facts) Usable() (addrs []netip.Addr) {
	f.Pin = Pin{}
	for _, c := range f.candidates() {
		addrs = append(addrs, c.Addr)
	}
	return addrs
}

func (f Facts) candidates() (candidates []Choice) {
	for _, card := range f.Cards {
		for _, a := range card.Addrs {
			if card.Up && a.reachable() && f.allows(card, a) {
				candidates = append(candidates, Choice{Addr: a.Addr(), Card: card.Name})
			}
		}
	}
	return candidates
}

// allows applies the pin, and passes over what looks unfit unless the pin names that very thing.
func (f Facts) allows(card Card, a Addr) bool {
	switch {
	case f.Pin.Card != "" && f.Pin.Card != card.Name, f.Pin.Range.IsValid() && !f.Pin.Range.Contains(a.Addr()):
		return false
	case f.Pin.Range.IsSingleIP():
		return true
	case card.virtual(a), slices.Contains(f.Floating, a.Addr()), a.Addr() == network.NodeLocal:
		return false
	}
	return card.Own() || f.Pin.Card != ""
}

func (f Facts) best(candidates []Choice) Choice {
	// The previous choice goes first, and so wins every tie.
	kept := slices.IndexFunc(candidates, func(c Choice) bool { return c.Addr == f.Previous.Addr })
	if kept > 0 {
		candidates[0], candidates[kept] = candidates[kept], candidates[0]
	}
	if c, ok := f.mostWitnessed(candidates); ok {
		return c.because(ByPeers, "this node and its peers reach each other on it")
	}
	if kept >= 0 && (f.Previous.Basis == ByPeers || f.Previous.Basis == DefaultRoute) {
		return candidates[0].because(f.Previous.Basis, f.Previous.Reason)
	}
	if f.Previous.Basis == ByPeers {
		if i := slices.IndexFunc(candidates, func(c Choice) bool { return c.Card == f.Previous.Card }); i >= 0 {
			return candidates[i].because(ByPeers, "it is on the card on which peers last reached this node")
		}
	}
	for _, route := range f.Defaults {
		if c, ok := f.leadingTo(candidates, route.Card, route.Source, route.Gateway); ok {
			return c.because(DefaultRoute, "it is on the card with the default route")
		}
	}
	return candidates[0].because(OnlyUsable, "it is usable, and no default route or peer points to another")
}

// mostWitnessed returns the candidate that most connections with peers use. One that arrives on a
// virtual address speaks for the card's own.
func (f Facts) mostWitnessed(candidates []Choice) (best Choice, ok bool) {
	votes := map[netip.Addr]int{}
	for _, local := range f.Evidence {
		if card, held := f.Find(local); held {
			if c, ok := f.leadingTo(candidates, card.Name, local, local); ok {
				votes[c.Addr]++
			}
		}
	}
	for _, c := range candidates {
		if votes[c.Addr] > votes[best.Addr] {
			best = c
		}
	}
	return best, len(votes) > 0
}

// leadingTo returns a candidate on the card: exact itself, else one in neighbour's subnet, else any.
func (f Facts) leadingTo(candidates []Choice, card string, exact, neighbour netip.Addr) (Choice, bool) {
	for _, matches := range []func(Choice) bool{
		func(c Choice) bool { return c.Addr == exact },
		func(c Choice) bool { return f.sameSubnet(c.Addr, neighbour) },
		func(Choice) bool { return true },
	} {
		if i := slices.IndexFunc(candidates, func(c Choice) bool { return c.Card == card && matches(c) }); i >= 0 {
			return candidates[i], true
		}
	}
	return Choice{}, false
}

func (f Facts) sameSubnet(own, other netip.Addr) bool {
	return slices.ContainsFunc(f.Networks(), func(n netip.Prefix) bool { return n.Addr() == own && n.Contains(other) })
}

func (c Choice) because(basis Basis, reason string) Choice {
	c.Basis, c.Reason = basis, reason
	return c
}
