package election_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"

	"rove/internal/cluster/identity"
	"rove/internal/mesh/join/election"
)

// server is a ballot, which is on disk, and what it has heard, which a crash loses.
type server struct {
	ballot election.Ballot
	heard  map[identity.ID]election.Ballot
}

type world struct {
	expect  int
	servers map[identity.ID]*server
}

func newWorld(expect int, ids ...string) world {
	w := world{expect, map[identity.ID]*server{}}
	for _, id := range ids {
		w.servers[identity.ID(id)] = &server{heard: map[identity.ID]election.Ballot{}}
	}
	return w
}

func (w world) ids() []identity.ID { return slices.Sorted(maps.Keys(w.servers)) }

func (w world) hear(to, from identity.ID, ballot election.Ballot) {
	s := w.servers[to]
	s.heard[from] = ballot
	s.ballot = s.ballot.Step(to, w.expect, s.heard)
}

func (w world) winners() (ids []identity.ID) {
	return slices.DeleteFunc(w.ids(), func(id identity.ID) bool { return !w.servers[id].ballot.Won })
}

func TestScenarios(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		var w world
		datadriven.RunTest(t, path, func(_ *testing.T, d *datadriven.TestData) string {
			var args []string
			for _, arg := range d.CmdArgs {
				args = append(args, arg.String())
			}
			switch d.Cmd {
			case "servers": // EXPECT ID...
				expect, _ := strconv.Atoi(args[0])
				w = newWorld(expect, args[1:]...)
				return ""
			case "crash":
				clear(w.servers[identity.ID(args[0])].heard)
				return ""
			}
			id := identity.ID(d.Cmd) // ID hears ID...
			for _, from := range args[1:] {
				w.hear(id, identity.ID(from), w.servers[identity.ID(from)].ballot)
			}
			b := w.servers[id].ballot
			text := fmt.Sprintf("round %d, no vote", b.Round)
			if b.Vote.For != "" {
				text = fmt.Sprintf("round %d, votes for %s/%d", b.Round, b.Vote.For, b.Vote.Round)
			}
			if b.Won {
				text += ", creates the cluster"
			}
			return text
		})
	})
}

// Ballots are delayed, repeated and reordered, and some server crashes after every step.
func TestSimulation(t *testing.T) {
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		expect := 2 + random.IntN(3)
		w := newWorld(expect, strings.Split("abcdefg"[:expect+random.IntN(expect)], "")...)
		ids := w.ids()
		pick := func() identity.ID { return ids[random.IntN(len(ids))] }
		shown := map[identity.ID][]election.Ballot{}
		for range 150 {
			from, to := pick(), pick()
			shown[from] = append(shown[from], w.servers[from].ballot)
			if from != to {
				w.hear(to, from, shown[from][max(0, len(shown[from])-1-random.IntN(8))])
			}
			if victim := w.servers[pick()]; seed%2 == 0 || random.IntN(10) == 0 {
				clear(victim.heard)
			}
			if winners := w.winners(); len(winners) > 1 {
				t.Fatalf("seed %d: %v have all won", seed, winners)
			}
		}
		for range 6 {
			for _, to := range ids {
				for _, from := range ids {
					if from != to {
						w.hear(to, from, w.servers[from].ballot)
					}
				}
			}
		}
		if winners := w.winners(); len(winners) != 1 {
			t.Fatalf("seed %d: once all hear each other, the winners are %v", seed, winners)
		}
	}
}

func TestAloneIsEnoughForOne(t *testing.T) {
	if b := (election.Ballot{}).Step("a", 1, nil).Step("a", 1, nil); !b.Won {
		t.Fatalf("got %+v", b)
	}
}
