package nodeip

import (
	"fmt"
	"net/netip"
	"slices"

	"rove/internal/base/wellknown"
)

// Basis is the kind of evidence that a choice rests on.
type Basis string

// From the strongest to the weakest.
const (
	ByVPN        Basis = "vpn"
	BySetting    Basis = "setting"
	ByPeers      Basis = "peers"
	DefaultRoute Basis = "default-route"
	OnlyUsable   Basis = "usable"
	NoNetwork    Basis = "no-network"
)

// Choice is a node's address, and why.
type Choice struct {
	Addr      netip.Addr `json:"address"`
	Interface string     `json:"card"`
	Basis     Basis      `json:"basis"`
	Reason    string     `json:"reason"`
}

// Pin is what the settings demand of one family's address. Any field may be zero.
type Pin struct {
	Range     netip.Prefix
	Interface string
	// OnVPN demands VPN, which is zero until the VPN has said what the host's address is.
	OnVPN bool
	VPN   netip.Addr
}

// Facts is everything that a choice depends on.
type Facts struct {
	Snapshot
	Family wellknown.Family
	Pin    Pin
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
	case a.Pin.OnVPN:
		return "waiting for this host's address on the VPN"
	case !r.IsValid():
		return fmt.Sprintf("waiting for an address on %s, as node-iface says", a.Pin.Interface)
	case r.IsSingleIP():
		return fmt.Sprintf("waiting for the address %s%s, as node-ip says", r.Addr(), on(a.Pin.Interface))
	default:
		return fmt.Sprintf("waiting for an address in %s%s, as node-ip says", r, on(a.Pin.Interface))
	}
}

func on(iface string) string {
	if iface == "" {
		return ""
	}
	return " on " + iface
}

// Contradiction reports whether the VPN, node-ip and node-iface select different addresses.
func (p Pin) Contradiction(s Snapshot) error {
	if iface, up := s.Find(p.VPN); up && !p.admits(iface, p.VPN) {
		return fmt.Errorf("the VPN gives this node %s on %s, and node-ip or node-iface selects another address", p.VPN, iface.Name)
	}
	family := wellknown.FamilyOf(p.Range.Addr())
	if p.OnVPN || !p.Range.IsValid() || p.Interface == "" || len(Facts{Snapshot: s, Family: family, Pin: p}.candidates()) > 0 {
		return nil
	}
	for _, c := range (Facts{Snapshot: s, Family: family, Pin: Pin{Range: p.Range}}).candidates() {
		return fmt.Errorf("node-ip selects %s on %s, but node-iface is %s", c.Addr, c.Interface, p.Interface)
	}
	return nil
}

func (p Pin) admits(iface Interface, addr netip.Addr) bool {
	return (p.Interface == "" || p.Interface == iface.Name) && (!p.Range.IsValid() || p.Range.Contains(addr))
}

// Floating returns the /32 addresses known to be virtual: those beside an ordinary address now, and
// those known before that are still there. One stays virtual while its interface is between leases.
func Floating(s Snapshot, before []netip.Addr) (floating []netip.Addr) {
	for _, iface := range s.Interfaces {
		for _, a := range iface.Addrs {
			if a.IsSingleIP() && (iface.virtual(a) || slices.Contains(before, a.Addr())) {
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
		return Choice{f.Family.NodeLocal(), "lo", NoNetwork, "this host has no network"}, nil
	}
	choice := f.best(candidates)
	switch {
	case f.Pin.OnVPN:
		choice = choice.because(ByVPN, "it is this host's address on the cluster's VPN")
	case f.Pin.Range.IsValid():
		choice = choice.because(BySetting, "node-ip selects it")
	case pinned:
		choice = choice.because(BySetting, "node-iface selects it")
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
	for _, iface := range f.Interfaces {
		for _, a := range iface.Addrs {
			if f.Family.Has(a.Addr()) && f.Objection(iface, a) == "" {
				candidates = append(candidates, Choice{Addr: a.Addr(), Interface: iface.Name})
			}
		}
	}
	return candidates
}

// Objection says why an address is no candidate, or nothing if it is one. What looks unfit is passed over
// unless the pin names that very thing.
func (f Facts) Objection(iface Interface, a Addr) string {
	switch {
	case !iface.Up:
		return "its interface is down"
	case a.Floats:
		return "it is a floating address"
	case !a.reachable():
		return "it is tentative, temporary or link-local"
	case f.Pin.OnVPN && a.Addr() != f.Pin.VPN:
		return "it is not the VPN's"
	case !f.Pin.admits(iface, a.Addr()):
		return "node-ip or node-iface rules it out"
	case f.Pin.OnVPN, f.Pin.Range.IsSingleIP():
		return ""
	case iface.virtual(a), slices.Contains(f.Floating, a.Addr()), wellknown.IsNodeLocal(a.Addr()):
		return "it looks virtual, or is being withdrawn"
	case !iface.Own() && f.Pin.Interface == "":
		return "its interface leads to containers"
	}
	return ""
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
		if i := slices.IndexFunc(candidates, func(c Choice) bool { return c.Interface == f.Previous.Interface }); i >= 0 {
			return candidates[i].because(ByPeers, "it is on the interface on which peers last reached this node")
		}
	}
	for _, route := range f.Defaults {
		if c, ok := f.leadingTo(candidates, route.Interface, route.Source, route.Gateway); ok && route.Family == f.Family {
			return c.because(DefaultRoute, "it is on the interface with the default route")
		}
	}
	return candidates[0].because(OnlyUsable, "it is usable, and no default route or peer points to another")
}

// mostWitnessed returns the candidate that most connections with peers use. One that arrives on a
// virtual address speaks for the interface's own.
func (f Facts) mostWitnessed(candidates []Choice) (best Choice, ok bool) {
	votes := map[netip.Addr]int{}
	for _, local := range f.Evidence {
		if iface, held := f.Find(local); held {
			if c, ok := f.leadingTo(candidates, iface.Name, local, local); ok {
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

// leadingTo returns a candidate on the interface: exact itself, else one in neighbour's subnet, else any.
func (f Facts) leadingTo(candidates []Choice, iface string, exact, neighbour netip.Addr) (Choice, bool) {
	for _, matches := range []func(Choice) bool{
		func(c Choice) bool { return c.Addr == exact },
		func(c Choice) bool { return f.sameSubnet(c.Addr, neighbour) },
		func(Choice) bool { return true },
	} {
		if i := slices.IndexFunc(candidates, func(c Choice) bool { return c.Interface == iface && matches(c) }); i >= 0 {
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
