package ui

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	"rove/internal/base/fault"
	"rove/internal/base/health"
	"rove/internal/cluster"
	"rove/internal/host/nodeip"
	"rove/internal/mesh/report"
	"rove/internal/mesh/wireguard/plan"
)

// state is all that the page shows.
type state struct {
	Time time.Time `json:"time,omitzero"`
	// Error is why the rest is old.
	Error     string         `json:"error,omitempty"`
	Cluster   cluster.ID     `json:"cluster"`
	Datastore string         `json:"datastore"`
	Sites     []site         `json:"sites"`
	Problems  []problem      `json:"problems"`
	Events    []report.Event `json:"events"`
}

// site is the nodes of one LAN. Two LANs may be numbered alike, but are then seen at different outside addresses.
type site struct {
	Name    string     `json:"name"`
	Outside netip.Addr `json:"outside,omitzero"`
	Nodes   []node     `json:"nodes"`
}

type node struct {
	Name    string       `json:"name"`
	Role    cluster.Role `json:"role"`
	Address netip.Addr   `json:"address,omitzero"`
	Version string       `json:"version"`
	State   nodeState    `json:"state"`
	Leader  bool         `json:"leader,omitempty"`
	Paths   []path       `json:"paths"`
}

type nodeState string

const (
	ready    nodeState = "ready"
	notReady nodeState = "not ready"
	silent   nodeState = "no answer"
)

type path struct {
	To    string    `json:"to"`
	Grade pathGrade `json:"grade"`
	Text  string    `json:"text"`
	Delay string    `json:"delay,omitempty"`
}

// pathGrade decides how a path is drawn.
type pathGrade string

const (
	plainPath   pathGrade = "plain"
	directPath  pathGrade = "direct"
	relayedPath pathGrade = "relayed"
	brokenPath  pathGrade = "broken"
)

type problem struct {
	Code    string   `json:"code"`
	Nodes   []string `json:"nodes"`
	Message string   `json:"message"`
	Remedy  string   `json:"remedy,omitempty"`
	// Grave means that a node is not ready for it.
	Grave bool      `json:"grave"`
	Since time.Time `json:"since,omitzero"`
}

// draw decides what the page shows of a cluster.
func draw(o report.Overview) state {
	own := o.Own()
	s := state{Cluster: own.Cluster, Problems: problems(o)}
	var leader string
	if own.Datastore != nil {
		s.Datastore = own.Datastore.String()
		leader = own.Datastore.Leader
	}
	type place struct {
		name    string
		outside netip.Addr
	}
	sites := map[place]site{}
	for _, m := range o.Nodes {
		at := place{siteName(m, o), m.Outside}
		sites[at] = site{at.name, at.outside, append(sites[at].Nodes, describe(m, leader))}
	}
	s.Sites = slices.SortedFunc(maps.Values(sites), func(a, b site) int {
		return cmp.Or(cmp.Compare(b.servers(), a.servers()), a.Outside.Compare(b.Outside), cmp.Compare(a.Name, b.Name))
	})
	for _, site := range s.Sites {
		slices.SortStableFunc(site.Nodes, func(a, b node) int { return cmp.Compare(b.Role, a.Role) }) // servers first
	}
	return s
}

func (s site) servers() (n int) {
	for _, member := range s.Nodes {
		if member.Role == cluster.Server {
			n++
		}
	}
	return n
}

// siteName puts a node that does not say its LAN on a neighbour's, or else on one of the usual size.
func siteName(m report.Member, o report.Overview) string {
	if name := ownSite(m); name != "" {
		return name
	}
	for _, other := range o.Nodes {
		if name := ownSite(other); name != "" && other.Outside == m.Outside && other.Status.LAN.Contains(m.Address) {
			return name
		}
	}
	lan, err := m.Address.Prefix(map[bool]int{true: 24, false: 64}[m.Address.Is4()])
	if err != nil || !lan.IsValid() {
		return "unknown"
	}
	return lan.String()
}

func ownSite(m report.Member) string {
	switch {
	case m.Status == nil:
		return ""
	case m.Status.Address.Basis == nodeip.ByVPN:
		return "VPN"
	case !m.Status.LAN.IsValid() || m.Status.LAN.IsSingleIP(): // as in some clouds
		return ""
	}
	return m.Status.LAN.String()
}

func describe(m report.Member, leader string) node {
	n := node{Name: m.Name, Role: m.Role, Address: m.Address, Version: m.Version, State: silent, Leader: m.Name == leader, Paths: []path{}}
	if m.Status == nil {
		return n
	}
	n.State = notReady
	if m.Status.Ready {
		n.State = ready
	}
	for _, peer := range m.Status.Peers {
		switch {
		case peer.Path == nil:
		case peer.State == report.Lost:
			n.Paths = append(n.Paths, path{To: peer.Name, Grade: brokenPath, Text: "lost"})
		default:
			n.Paths = append(n.Paths, path{peer.Name, grade(*peer.Path), peer.Path.String(), peer.Path.Delay()})
		}
	}
	return n
}

func grade(p report.Path) pathGrade {
	if p.Backend != cluster.WireGuard {
		return plainPath
	}
	switch p.Kind {
	case plan.LAN, plan.Direct:
		return directPath
	case plan.Relayed, plan.TCP:
		return relayedPath
	default:
		return brokenPath
	}
}

func problems(o report.Overview) []problem {
	all := []problem{}
	conditions := o.Problems()
	for _, m := range o.Nodes {
		explained := slices.ContainsFunc(conditions, func(p report.Problem) bool { return p.Code == health.PeerLost && p.Subject == m.Name })
		if m.Status == nil && !explained {
			cause, remedy := fault.Split(m.Error)
			all = append(all, problem{Code: "no-answer", Nodes: []string{m.Name}, Message: m.Name + " did not answer: " + cause, Remedy: remedy, Grave: true})
		}
	}
	for _, p := range conditions {
		cause, remedy := fault.Split(p.Message)
		all = append(all, problem{string(p.Code), p.Nodes, cause, cmp.Or(remedy, p.Remedy), p.Blocks || p.Code == health.PeerLost, p.Since})
	}
	return all
}
