package addrbook

import "rove/internal/cluster"

// Images returns those that the newest cluster state puts on every node.
func (b *Book) Images() cluster.Images {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.states) == 0 {
		return cluster.Images{}
	}
	return b.states[0].State.Images
}
