package report

import (
	"net/netip"

	"rove/internal/base/health"
	"rove/internal/host/nodeip"
	"rove/internal/mesh/wire"
)

// Diagnose has a running node examine itself. That takes seconds if a peer is silent.
const Diagnose wire.Method[wire.None, Diagnosis] = "diagnose"

// Diagnosis is what a node's doctor has found.
type Diagnosis struct {
	Address    nodeip.Choice `json:"address,omitzero"`
	PassedOver []Candidate   `json:"passedOver"`
	Peers      []Reach       `json:"peers"`
	Detours    []Detour      `json:"detours,omitempty"`
	Findings   []Finding     `json:"findings"`
}

// Candidate is an address of the host's that is not the node's, and why.
type Candidate struct {
	Address   netip.Addr `json:"address"`
	Interface string     `json:"card"`
	Why       string     `json:"why"`
}

// Finding is one thing that is wrong. Its code is one of rove status's, or the doctor's own.
type Finding struct {
	Code    health.Code `json:"code"`
	Subject string      `json:"subject,omitempty"`
	Cause   string      `json:"cause"`
	Remedy  string      `json:"remedy"`
}

// Detour says why pods' traffic to a peer does not go directly. It works all the same, so this is no finding.
type Detour struct {
	Peer   string `json:"peer"`
	Path   string `json:"path"`
	Cause  string `json:"cause"`
	Remedy string `json:"remedy"`
}

// Reach is what was measured on the way to a peer.
type Reach struct {
	Name    string     `json:"name"`
	Address netip.Addr `json:"address,omitzero"`
	// Ports says whether each answered.
	Ports map[string]bool `json:"ports"`
	// MTU is the largest packet that got through the pod network, up to what pods may send.
	MTU int `json:"mtu,omitempty"`
	// BlackHole is the largest packet that reaches the peer's host, if larger ones are lost with no ICMP to say so.
	BlackHole int `json:"blackHole,omitempty"`
	// Skew is how far the peer's clock is ahead, in seconds.
	Skew float64 `json:"skew"`
}
