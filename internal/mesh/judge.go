package mesh

import (
	"rove/internal/base/health"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/mesh/link"
)

// judge decides whether to have a link with a member that has proved its key. A key is not enough: a copy of a
// disk has it too.
func (m *Mesh) judge(peer link.Peer, purpose link.Purpose) *cluster.Refusal {
	own, id := m.Book.Own(), peer.ID()
	skew := own.Build.Serves(peer.Build, peer.IsServer())
	if !own.IsServer() {
		skew = peer.Build.Serves(own.Build, false)
	}
	switch {
	case id == own.ID():
		return m.judgeTwin(peer)
	case purpose == link.Etcd:
		if control, ok := m.To(id); !ok || !peer.IsServer() || control.Peer.Boot != peer.Boot {
			return cluster.Refuse(cluster.Busy, "only a linked server may reach etcd")
		}
		return nil
	case purpose != link.Control:
		return cluster.Refuse(cluster.Protocol, "unknown purpose %.20q", purpose)
	case skew != nil:
		return cluster.Refuse(cluster.VersionSkew, "%v", skew)
	case !own.IsServer():
		return nil
	}
	for _, l := range m.linksWith(id) {
		if l.Peer.Boot == peer.Boot {
			continue
		}
		if l.Answers() {
			return cloned(peer.Name, l.Remote.Addr().String())
		}
		l.Close()
	}
	known, _ := m.Book.Peer(id)
	return judgePast(peer, known.Met)
}

// judgePast refuses a server whose disk has missed the start at which it was last met, if it is of a build that
// would vote in etcd as if it had promised nothing. Any other disk that is behind is only stale.
func judgePast(peer link.Peer, met identity.Boot) *cluster.Refusal {
	if !peer.IsServer() || peer.Capabilities.Has(cluster.KeepsHistory) || peer.Lineage.Follows(met) {
		return nil
	}
	return cluster.Refuse(cluster.RolledBack, "this disk of %s was rolled back: it has not been through start %d, which the cluster saw", peer.Name, met.Count)
}

// judgeTwin answers a caller with this node's own key.
func (m *Mesh) judgeTwin(twin link.Peer) *cluster.Refusal {
	if twin.Boot == m.Self.Lineage.Current() {
		return cluster.Refuse(cluster.Itself, "that is this node")
	}
	// Time on all its starts counts, so a stale copy does not win for having been up while the other restarted.
	if m.accepted() || twin.Lineage.Ran+twin.Uptime < m.Self.Lineage.Ran+m.endpoint.Uptime() {
		return cloned(twin.Name, m.Book.Own().Address.String())
	}
	m.Expel(cloned(twin.Name, twin.Address.String()))
	return cluster.Refuse(cluster.Itself, "that is this node")
}

// accepted reports whether another server has taken this copy of the disk for the node. Such a copy is kept
// up to date, and that server turns any other away.
func (m *Mesh) accepted() bool { return len(m.Servers()) > 0 }

// heed acts on a server's refusal of this node.
func (m *Mesh) heed(away link.TurnedAway) {
	switch away.Reason {
	case cluster.Removed:
		m.Expel(away)
	case cluster.Clone:
		if byTwin := away.By == m.Book.Own().Name; !byTwin || !m.accepted() {
			m.Expel(away)
		}
	case cluster.RolledBack:
		m.Conditions.Raise(health.RolledBack, away.By, away.Error())
	case cluster.VersionSkew:
		m.Conditions.Raise(health.VersionSkew, away.By, away.Error())
	default:
	}
}

func cloned(name, original string) *cluster.Refusal {
	return cluster.Refuse(cluster.Clone, "this disk is a clone of %s, which is running at %s", name, original)
}
