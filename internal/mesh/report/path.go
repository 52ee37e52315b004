package report

import (
	"net/netip"
	"time"

	"rove/internal/cluster"
	"rove/internal/mesh/wireguard/plan"
)

// Path is how pods' traffic goes to another node.
type Path struct {
	Backend cluster.Backend `json:"backend"`
	// Kind, Endpoint, Relay and Obstacle are WireGuard's. Relay is the name of a server.
	Kind     plan.Kind      `json:"kind,omitempty"`
	Endpoint netip.AddrPort `json:"endpoint,omitzero"`
	Relay    string         `json:"relay,omitempty"`
	Obstacle plan.Obstacle  `json:"obstacle,omitempty"`
	// RoundTrip is in seconds, and zero if it is not known.
	RoundTrip float64 `json:"roundTrip,omitempty"`
}

// String is the path in a few words.
func (p Path) String() string {
	if p.Backend != cluster.WireGuard {
		return string(p.Backend)
	}
	return "wireguard, " + map[plan.Kind]string{
		plan.LAN: "on the LAN", plan.Direct: "direct", plan.Relayed: "through " + p.Relay, plan.TCP: "over TCP", plan.None: "no path",
	}[p.Kind]
}

// Delay is the round trip as a person reads it, or nothing.
func (p Path) Delay() string {
	if p.RoundTrip == 0 {
		return ""
	}
	return max(time.Duration(p.RoundTrip*float64(time.Second)).Round(100*time.Microsecond), 100*time.Microsecond).String()
}
