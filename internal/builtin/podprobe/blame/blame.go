// Package blame decides whose pods each node tries to reach, and which nodes are at fault when some cannot. Every node
// has the same reports, and so comes to the same verdict.
package blame

import (
	"cmp"
	"maps"
	"slices"

	"rove/internal/cluster/identity"
)

// Node is a node that is up and has a probe, and what it reports.
type Node struct {
	ID                identity.ID
	Server, BehindNAT bool
	// Faulty means that its pods lack something on the node itself. It is then no measure of any other.
	Faulty    bool
	Unreached []identity.ID
}

const (
	// Every node tries the panel: the nodes that are most likely to be sound, and some that stand for the majority.
	panelByRank, panelByLot = 3, 3
	// Each also tries its next neighbours by ID, so that every node is tried by some.
	neighbours = 2
)

// byRank puts first the node that gets the benefit of the doubt.
func byRank(a, b Node) int {
	return cmp.Or(falseFirst(a.BehindNAT, b.BehindNAT), falseFirst(!a.Server, !b.Server), byID(a, b))
}

// byID is as good as a lot, since IDs are digests.
func byID(a, b Node) int { return cmp.Compare(a.ID, b.ID) }

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

func sound(nodes []Node) []Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n Node) bool { return n.Faulty })
}

func panel(nodes []Node) []Node {
	ranked := slices.SortedFunc(slices.Values(nodes), byRank)
	slices.SortFunc(ranked[min(panelByRank, len(ranked)):], byID)
	return ranked[:min(panelByRank+panelByLot, len(ranked))]
}

// Sample returns the nodes whose pods self tries to reach: eight at most, however large the cluster.
func Sample(self identity.ID, nodes []Node) []Node {
	nodes = sound(nodes)
	sample := panel(nodes)
	ring := slices.DeleteFunc(nodes, func(n Node) bool { return n.ID == self })
	slices.SortFunc(ring, byID)
	next, _ := slices.BinarySearchFunc(ring, Node{ID: self}, byID)
	for i := range min(neighbours, len(ring)) {
		sample = append(sample, ring[(next+i)%len(ring)])
	}
	sample = slices.DeleteFunc(sample, func(n Node) bool { return n.ID == self })
	slices.SortFunc(sample, byID)
	return slices.CompactFunc(sample, func(a, b Node) bool { return a.ID == b.ID })
}

// CutOff returns the nodes to do without, so that no failure is known among the rest. Some node is left unless all are faulty.
func CutOff(nodes []Node) map[identity.ID]bool {
	kept := mainSide(sound(nodes))
	for worst, found := mostAtFault(kept); found; worst, found = mostAtFault(kept) {
		kept = slices.DeleteFunc(kept, func(n Node) bool { return n.ID == worst })
	}
	cutOff := map[identity.ID]bool{}
	for _, n := range nodes {
		cutOff[n.ID] = true
	}
	for _, n := range kept {
		delete(cutOff, n.ID)
	}
	return cutOff
}

// mainSide returns the nodes that reach the best-reached member of the panel. Of a split cluster that is the larger
// side, unless that is behind NAT: a second machine at home must not take the cluster from the servers.
func mainSide(nodes []Node) []Node {
	if len(nodes) == 0 {
		return nil
	}
	missed := misses(nodes)
	hub := slices.MinFunc(panel(nodes), func(a, b Node) int {
		return cmp.Or(falseFirst(a.BehindNAT, b.BehindNAT), cmp.Compare(missed[a.ID], missed[b.ID]), byRank(a, b))
	})
	return slices.DeleteFunc(nodes, func(n Node) bool { return n.ID != hub.ID && slices.Contains(n.Unreached, hub.ID) })
}

// mostAtFault returns the node that has a part in the most failures among these. Of two, it is the one that is not reached.
func mostAtFault(nodes []Node) (id identity.ID, found bool) {
	known := map[identity.ID]Node{}
	for _, n := range nodes {
		known[n.ID] = n
	}
	failures := map[identity.ID]map[identity.ID]bool{}
	note := func(a, b identity.ID) {
		if failures[a] == nil {
			failures[a] = map[identity.ID]bool{}
		}
		failures[a][b] = true
	}
	for _, n := range nodes {
		for _, other := range n.Unreached {
			if _, counts := known[other]; counts && other != n.ID {
				note(n.ID, other)
				note(other, n.ID)
			}
		}
	}
	if len(failures) == 0 {
		return "", false
	}
	missed := misses(nodes)
	return slices.MaxFunc(slices.Collect(maps.Keys(failures)), func(a, b identity.ID) int {
		return cmp.Or(
			falseFirst(known[a].BehindNAT, known[b].BehindNAT),
			cmp.Compare(len(failures[a]), len(failures[b])),
			cmp.Compare(missed[a], missed[b]),
			byRank(known[a], known[b]),
		)
	}), true
}

// misses counts, for each node, those that do not reach it.
func misses(nodes []Node) map[identity.ID]int {
	count := map[identity.ID]int{}
	for _, n := range nodes {
		for _, other := range slices.Compact(slices.Sorted(slices.Values(n.Unreached))) {
			count[other]++
		}
	}
	return count
}

// Witnesses returns the nodes of which self has to reach one to be ready, before there is a verdict on a failure. There are
// none if the verdict would go against the others.
func Witnesses(self Node, sample []Node) []Node {
	outside := slices.DeleteFunc(slices.Clone(sample), func(n Node) bool { return n.BehindNAT })
	if !self.BehindNAT || len(outside) > 0 {
		sample = outside
	}
	if len(sample) == 1 && byRank(self, sample[0]) < 0 {
		return nil
	}
	return sample
}

// Verdict is what has been decided about a node.
type Verdict int

// The verdicts. While there is none, the node stays as it was.
const (
	Undecided Verdict = iota
	Cleared
	Blamed
)

// Verdicts has one for each node that is up and runs pods.
type Verdicts map[identity.ID]Verdict
