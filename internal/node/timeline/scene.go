package timeline

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"rove/internal/base/health"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/mesh/report"
)

// scene is all that a node sees at a moment.
type scene struct {
	self  node
	peers []node
	// roster is empty on an agent.
	roster     []cluster.Entry
	epoch      uint64
	leader     string
	conditions []health.Condition
}

// node is a member. What is not known of it is zero.
type node struct {
	id      identity.ID
	name    string
	server  bool
	address netip.Addr
	version string
	linked  bool
	// awaited means that this node has only just started, and has had no link to it yet.
	awaited bool
	// path is how pods' traffic goes there.
	path string
}

// How long a state has to last to count. Links are made again after each move, and most conditions pass in a start.
const (
	linkPatience      = 2 * time.Second
	pathPatience      = 2 * time.Second
	conditionPatience = 10 * time.Second
)

// facts has a server speak of every node, so that the history has even those that are gone.
func (s scene) facts() []fact {
	facts := append(s.self.facts(), s.epochFact(), s.leaderFact())
	for _, peer := range s.peers {
		facts = append(facts, peer.pathFact())
		if s.self.server || peer.server {
			facts = append(facts, peer.linkFact())
		}
		if s.self.server {
			facts = append(facts, peer.facts()...)
		}
	}
	for _, entry := range s.roster {
		facts = append(facts, memberFact(entry))
	}
	return append(facts, s.conditionFacts()...)
}

// changed tells of every change, and not of the first state.
func changed(words func(former string) string) func(string) string {
	return func(former string) string {
		if former == "" {
			return ""
		}
		return words(former)
	}
}

func (n node) facts() []fact {
	var address string
	if n.address.IsValid() {
		address = n.address.String()
	}
	return []fact{{
		key: "address " + string(n.id), subject: n.name, kind: report.Move, state: address, lasting: true,
		tell: changed(func(former string) string { return fmt.Sprintf("%s moved from %s to %s", n.name, former, address) }),
	}, {
		key: "version " + string(n.id), subject: n.name, kind: report.Upgrade, state: n.version, lasting: true,
		tell: changed(func(former string) string {
			return fmt.Sprintf("%s went from rove %s to %s", n.name, former, n.version)
		}),
	}}
}

func (n node) linkFact() fact {
	f := fact{key: "link " + string(n.id), subject: n.name, kind: report.Outage}
	switch {
	case n.linked:
		f.state = "up"
		f.tell = changed(func(string) string { return "the link to " + n.name + " is back" })
	case !n.awaited:
		f.state = "down"
		f.trouble = true
		f.patience = linkPatience
		f.tell = func(string) string { return "lost the link to " + n.name }
	}
	return f
}

func (n node) pathFact() fact {
	return fact{
		key: "path " + string(n.id), subject: n.name, kind: report.PathChange, state: n.path, patience: pathPatience,
		tell: changed(func(former string) string {
			return fmt.Sprintf("pods' path to %s is now %s (was %s)", n.name, n.path, former)
		}),
	}
}

func (s scene) leaderFact() fact {
	f := fact{key: "leader", subject: s.leader, kind: report.LeaderChange, state: s.leader}
	f.tell = changed(func(string) string { return s.leader + " now leads etcd" })
	if s.leader == NoLeader {
		f.subject = ""
		f.trouble = true
		f.patience = linkPatience
		f.tell = changed(func(string) string { return "etcd has no leader" })
	}
	return f
}

func (s scene) epochFact() fact {
	return fact{
		key: "epoch", kind: report.Backup, state: fmt.Sprint(s.epoch), lasting: true,
		tell: changed(func(string) string { return "the cluster was restored or reset" }),
	}
}

// memberFact has the node's ID in its words, since a name may be used again.
func memberFact(e cluster.Entry) fact {
	who := fmt.Sprintf("%s (%s)", e.Name, e.ID().Short())
	role := map[cluster.Role]string{cluster.Server: "a server", cluster.Agent: "an agent"}[e.Role]
	return fact{
		key: "member " + string(e.ID()), subject: e.Name, kind: report.Membership, state: string(e.Role), lasting: true, gone: who + " was removed",
		tell: func(former string) string {
			if former != "" {
				return who + " became " + role
			}
			return who + " joined as " + role
		},
	}
}

func (s scene) conditionFacts() (facts []fact) {
	causes := health.Causes(s.conditions)
	for _, c := range s.conditions {
		if c.Code == health.PeerLost {
			continue // which is a link's fact
		}
		name := strings.TrimSpace(string(c.Code) + " " + c.Subject)
		words, _, _ := strings.Cut(c.Message, "\n")
		f := fact{
			key: "condition " + name, subject: s.self.name, kind: report.Condition, trouble: true, patience: conditionPatience,
			tell: func(string) string { return fmt.Sprintf("%s: %s", name, strings.TrimSuffix(words, " ends:")) }, gone: "resolved: " + name,
		}
		// One that another explains neither begins nor ends.
		if slices.Contains(causes, c) {
			f.state = "standing"
		}
		if c.Code == health.ComponentFailed || c.Code == health.ServiceFailed || c.Code == health.NoNetwork {
			f.patience = 0
		}
		facts = append(facts, f)
	}
	return facts
}
