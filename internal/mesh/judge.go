package mesh

import (
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/mesh/link"
)

// judge decides whether to have a link with a member that has proved its key. A key is not enough: a
// copy of a disk, or an old one, would vote in etcd as if it had promised nothing.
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
		return nil // an agent has no part in raft, and follows a lone server that was put back from a backup
	}
	for _, l := range m.Links() {
		if l.ID != id || l.Peer.Boot == peer.Boot {
			continue
		}
		if l.Answers() {
			return cloned(peer.Name, l.Remote.Addr().String())
		}
		l.Close()
	}
	known, _ := m.Book.Peer(id)
	for _, seen := range []identity.Boot{known.Met, known.Boot} {
		if !peer.Lineage.Follows(seen) {
			return cluster.Refuse(cluster.RolledBack, "this disk of %s was rolled back: it has not been through start %d, which the cluster saw", peer.Name, seen.Count)
		}
	}
	return nil
}

// judgeTwin answers a caller with this node's own key. Of two copies, the one that has run longer stays.
func (m *Mesh) judgeTwin(twin link.Peer) *cluster.Refusal {
	if twin.Boot != m.Self.Lineage.Current() {
		if twin.Uptime < m.endpoint.Uptime() {
			return cloned(twin.Name, m.Book.Own().Address.String())
		}
		m.Expel(cloned(twin.Name, twin.Address.String()))
	}
	return cluster.Refuse(cluster.Itself, "that is this node")
}

func cloned(name, original string) *cluster.Refusal {
	return cluster.Refuse(cluster.Clone, "this disk is a clone of %s, which is running at %s", name, original)
}
