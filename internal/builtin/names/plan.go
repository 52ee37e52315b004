// Package names decides which .local names a node answers for, and with which addresses.
package names

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"rove/internal/base/wellknown"
	"rove/internal/builtin/servicelb/redirect"
	"rove/internal/cluster"
	"rove/internal/host/nodeip"
	"rove/internal/mesh/mdns"
)

// Host is the name of an Ingress.
type Host struct {
	Name string `json:"name"`
	// Addrs are those in its status. They are outdated for a few seconds after a move, and while the API is down.
	Addrs []netip.Addr `json:"addresses,omitempty"`
}

// Facts are all that the answers depend on.
type Facts struct {
	Node   mdns.Node
	Member cluster.Member
	// Members are the names of all the cluster's nodes.
	Members  []string
	Frontend cluster.Frontend
	// LANs are those in the cluster's families.
	LANs []nodeip.LAN
	// Rivals are the servers of other clusters with this one's name.
	Rivals []mdns.Sighting

	Hosts    []Host
	Services redirect.Plan
	// Holds are this node's floating addresses.
	Holds []netip.Addr
	// OtherBalancer means that LoadBalancers are not rove's.
	OtherBalancer bool
}

// Answers returns them by address.
func (f Facts) Answers() (answers []mdns.Answer) {
	for _, lan := range f.LANs {
		own := mdns.Answer{Interface: lan.Interface, Addr: lan.Addr(), Node: f.Node, Names: f.ownNames()}
		byAddr := map[netip.Addr][]string{}
		for _, host := range f.Hosts {
			if addr, answers := f.addressOf(host, lan); answers && !f.isReserved(host.Name) {
				byAddr[addr] = append(byAddr[addr], host.Name)
			}
		}
		own.Names = append(own.Names, byAddr[own.Addr]...)
		delete(byAddr, own.Addr)
		answers = append(answers, own)
		for _, addr := range slices.SortedFunc(maps.Keys(byAddr), netip.Addr.Compare) {
			answers = append(answers, mdns.Answer{Interface: lan.Interface, Addr: addr, Names: byAddr[addr]})
		}
	}
	return answers
}

func (f Facts) ownNames() []string {
	plain, unique := f.Frontend.LocalNames(f.Node.Cluster)
	var names []string
	if own := f.Member.LocalName(); own != plain {
		names = append(names, own)
	}
	if !f.Member.IsServer() {
		return names
	}
	if f.keepsName() {
		names = append(names, plain)
	}
	return append(names, unique)
}

// isReserved keeps an Ingress from the names that people call the API and the nodes by.
func (f Facts) isReserved(name string) bool {
	plain, unique := f.Frontend.LocalNames(f.Node.Cluster)
	return name == plain || name == unique || slices.Contains(f.Members, name)
}

var webPorts = []wellknown.Port{{Number: 80, Protocol: "TCP"}, {Number: 443, Protocol: "TCP"}}

// addressOf goes by what the node itself serves rather than by status, wherever it can, so that it is right at once after a move.
func (f Facts) addressOf(host Host, lan nodeip.LAN) (_ netip.Addr, answers bool) {
	for _, addr := range host.Addrs {
		switch {
		case addr == lan.Addr(), lan.Contains(addr) && slices.Contains(f.Holds, addr):
			return addr, true
		case f.OtherBalancer && lan.Contains(addr) && f.Member.IsServer():
			return addr, true
		}
	}
	serves := slices.ContainsFunc(webPorts, func(port wellknown.Port) bool { return f.Services.Answers(lan.Addr(), port) })
	return lan.Addr(), serves && !slices.ContainsFunc(host.Addrs, f.Services.IsFloating)
}

// keepsName lets the cluster that had the name first keep it, so that a new one breaks no bookmark.
func (f Facts) keepsName() bool {
	return !slices.ContainsFunc(f.Rivals, func(rival mdns.Sighting) bool {
		return cmp.Or(rival.NamedAt.Compare(f.Node.NamedAt), cmp.Compare(rival.Cluster, f.Node.Cluster)) < 0
	})
}

// maxConflicts bounds what a stranger on the LAN can have a node report.
const maxConflicts = 3

// Conflicts returns a message for each of the first few other clusters with this one's name.
func (f Facts) Conflicts() map[string]string {
	plain, unique := f.Frontend.LocalNames(f.Node.Cluster)
	outcome := fmt.Sprintf("%s leads to that one, and %s to this one", plain, unique)
	if f.keepsName() {
		outcome = fmt.Sprintf("%s still leads to this one, which had it first", plain)
	}
	messages := map[string]string{}
	for _, rival := range f.Rivals {
		if len(messages) == maxConflicts {
			break
		}
		messages[string(rival.Cluster)] = fmt.Sprintf("cluster %s on this LAN is also named %s; %s", rival.Cluster, f.Node.ClusterName, outcome)
	}
	return messages
}
