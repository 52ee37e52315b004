package blame

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"rove/internal/cluster/identity"
)

// parse reads nodes by their IDs. Those that start with s are servers, with n behind NAT, and with f faulty.
func parse(ids string) (nodes []Node) {
	for _, id := range strings.Fields(ids) {
		nodes = append(nodes, Node{ID: identity.ID(id), Server: id[0] == 's', BehindNAT: id[0] == 'n', Faulty: id[0] == 'f'})
	}
	return nodes
}

// many returns count IDs, in which a mark follows a number, so that those with different marks mix on the ring.
func many(kind string, count int, mark string) (ids string) {
	for i := range count {
		ids += fmt.Sprintf(" %s%03d%s", kind, i, mark)
	}
	return ids
}

// failing says whether pods on one node fail to reach those on another.
type failing func(from, to string) bool

// apart puts the nodes whose IDs have this text on a side of their own.
func apart(text string) failing {
	return func(from, to string) bool { return strings.Contains(from, text) != strings.Contains(to, text) }
}

// probe has each node report on its sample.
func probe(nodes []Node, fails failing) []Node {
	for i, n := range nodes {
		for _, other := range Sample(n.ID, nodes) {
			if fails(string(n.ID), string(other.ID)) {
				nodes[i].Unreached = append(nodes[i].Unreached, other.ID)
			}
		}
	}
	return nodes
}

func sorted(ids string) string { return fmt.Sprint(slices.Sorted(slices.Values(strings.Fields(ids)))) }

func cutOff(nodes []Node) string { return fmt.Sprint(slices.Sorted(maps.Keys(CutOff(nodes)))) }

func TestWhoIsCutOff(t *testing.T) {
	always := func(_, _ string) bool { return true }
	large := "s1 s2 s3" + many("a", 200, "")
	for _, row := range []struct {
		what, nodes string
		fails       failing
		want        string
	}{
		{"no nodes", "", always, ""},
		{"a lone node", "a1", always, ""},
		{"all is well", large, apart("nobody"), ""},
		{"a lone server, and an agent behind NAT", "s1 n1", always, "n1"},
		{"a lone server, and more agents behind one NAT", "s1 n1 n2 n3", apart("n"), "n1 n2 n3"},
		{"a few servers, and many agents each behind its NAT", "s1 s2" + many("n", 100, ""), func(from, to string) bool { return from[0] == 'n' || to[0] == 'n' }, many("n", 100, "")},
		{"servers without pods, and one of two agents behind NAT", "z1 n1", always, "n1"},
		{"servers without pods, and all agents behind one NAT", "n1 n2 n3", apart("nobody"), ""},
		{"servers without pods, and each agent behind its NAT", "n1 n2 n3", always, "n2 n3"},
		{"two nodes", "s1 a1", always, "a1"},
		{"two nodes, and the server lets nothing in", "s1 a1", func(_, to string) bool { return to == "s1" }, "s1"},
		{"two nodes, and the server is faulty", "f1 a1", always, "f1"},
		{"every node is faulty", "f1 f2", always, "f1 f2"},
		{"the only server's port is blocked", "s1 a1 a2", apart("s1"), "s1"},
		{"a server's port is blocked in a large cluster", large, apart("s1"), "s1"},
		{"an agent's port is blocked in a large cluster", large, apart("a150"), "a150"},
		{"an agent lets nothing in", large, func(_, to string) bool { return to == "a150" }, "a150"},
		{"a server lets nothing out", large, func(from, _ string) bool { return from == "s1" }, "s1"},
		{"one path is broken", "s1 s2 a1", func(from, to string) bool { return from != "s1" && to != "s1" }, "a1"},
		{"equal halves", "s1x a1x a2 a3", apart("x"), "a2 a3"},
		{"the server is in the smaller half", "s1x a1x a2 a3 a4", apart("x"), "s1x a1x"},
		{"all servers are in the smaller half of a large cluster", "s1x s2x s3x" + many("a", 80, "x") + many("a", 120, ""), apart("x"), "s1x s2x s3x" + many("a", 80, "x")},
		{"no node reaches another", "s1 s2 a1 a2", always, "s2 a1 a2"},
	} {
		if got := cutOff(probe(parse(row.nodes), row.fails)); got != sorted(row.want) {
			t.Errorf("%s: got %s, want %s", row.what, got, sorted(row.want))
		}
	}
}

func TestReportsThatAreOldOrFalse(t *testing.T) {
	for _, row := range []struct{ what, nodes, unreached, want string }{
		{"of a node that is off, or has no probe", "a1 s1", "gone", ""},
		{"of a node that has since found itself faulty", "a1 f1", "f1", "f1"},
		{"of itself", "a1 s1", "a1", ""},
		{"of every other node", "a1 s1 a2 a3", "s1 a2 a3", "a1"},
		{"of a node behind NAT that has not reported yet", "s1 n1 n2", "n1 n2", "n1 n2"},
	} {
		nodes := parse(row.nodes)
		for _, other := range parse(row.unreached) {
			nodes[0].Unreached = append(nodes[0].Unreached, other.ID)
		}
		if got := cutOff(nodes); got != sorted(row.want) {
			t.Errorf("%s: got %s, want %s", row.what, got, sorted(row.want))
		}
	}
}

func TestSomeNodeIsLeftAndNoFailureAmongThoseLeft(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		nodes := parse(many("s", random.IntN(4), "") + many("a", 1+random.IntN(12), "") + many("n", random.IntN(4), "") + many("f", random.IntN(2), ""))
		odds := random.Float64()
		blamed := CutOff(probe(nodes, func(_, _ string) bool { return random.Float64() < odds }))
		if len(blamed) == len(nodes) {
			t.Fatalf("no node is left of %v", nodes)
		}
		for _, n := range nodes {
			if !blamed[n.ID] && slices.ContainsFunc(n.Unreached, func(id identity.ID) bool { return !blamed[id] }) {
				t.Fatalf("%s is left with one that it does not reach: %v", n.ID, nodes)
			}
		}
		random.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
		if !maps.Equal(CutOff(nodes), blamed) {
			t.Fatalf("the verdict depends on the order of %v", nodes)
		}
	}
}

func TestSamplesAreSmallAndCoverEveryNode(t *testing.T) {
	nodes := parse("s1 f1" + many("a", 500, ""))
	tried := map[identity.ID]int{}
	for _, n := range nodes {
		sample := Sample(n.ID, nodes)
		if len(sample) > 8 || slices.ContainsFunc(sample, func(other Node) bool { return other.ID == n.ID || other.Faulty }) {
			t.Fatalf("%s tries %v", n.ID, sample)
		}
		for _, other := range sample {
			tried[other.ID]++
		}
	}
	for _, n := range sound(nodes) {
		if tried[n.ID] < neighbours {
			t.Errorf("%s is tried by %d", n.ID, tried[n.ID])
		}
	}
}

func TestWitnesses(t *testing.T) {
	for _, row := range []struct{ self, sample, want string }{
		{"s1", "", ""},
		{"s1", "a1", ""},
		{"a1", "s1", "s1"},
		{"s1", "a1 a2", "a1 a2"},
		{"s1", "n1 n2", ""},
		{"n2", "n1 s1", "s1"},
		{"n2", "n1", "n1"},
	} {
		if got := Witnesses(parse(row.self)[0], parse(row.sample)); fmt.Sprint(got) != fmt.Sprint(parse(row.want)) {
			t.Errorf("%s with %q: got %v, want %q", row.self, row.sample, got, row.want)
		}
	}
}
