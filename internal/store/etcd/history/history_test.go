package history

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"

	"rove/internal/cluster/identity"
)

// world is a set of servers that the scenarios in testdata run, copy and put back.
type world struct {
	servers map[string]*Report
	copies  map[string]Report
	index   uint64
	runs    int
}

// run has the named servers start, form a quorum, go on for a while, and tell each other.
func (w *world) run(names []string) {
	w.runs++
	w.goOn(names)
}

func (w *world) goOn(names []string) {
	w.index += 100
	for _, name := range names {
		s := w.servers[name]
		s.History = s.History.Note(s.ID, fmt.Sprint("run-", w.runs), w.index)
	}
	for _, a := range names {
		for _, b := range names {
			w.servers[a].History = w.servers[a].History.Merge(w.servers[b].History)
		}
	}
}

func (w *world) join(names []string) {
	for _, name := range names {
		w.servers[name] = &Report{ID: identity.ID(name)}
	}
	var all []identity.ID
	for _, name := range slices.Sorted(maps.Keys(w.servers)) {
		all = append(all, identity.ID(name))
	}
	for _, s := range w.servers {
		s.Servers = all
		s.LastSeat = uint16(len(all))
	}
}

// meet returns what each of the named servers decides, where those in quorum have a leader.
func (w *world) meet(names, quorum, forgot []string) string {
	reports := map[string]Report{}
	for _, name := range names {
		r := *w.servers[name]
		r.Quorum = slices.Contains(quorum, name)
		r.Forgot = slices.Contains(forgot, name)
		reports[name] = r
	}
	var out strings.Builder
	for _, name := range names {
		var peers []Report
		var apart []string
		for _, other := range names {
			if other == name {
				continue
			}
			peers = append(peers, reports[other])
			if relation := reports[name].Relate(reports[other]); relation != Together {
				apart = append(apart, fmt.Sprint(relation, " ", other))
			}
		}
		d := Decide(reports[name], peers)
		fmt.Fprintln(&out, strings.TrimSpace(fmt.Sprintf("%s: %s %s", name, d.Verb, d.To)), apart)
	}
	return out.String()
}

func TestScenarios(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		w := &world{servers: map[string]*Report{}, copies: map[string]Report{}}
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			var names []string
			lists := map[string][]string{}
			for _, arg := range d.CmdArgs {
				if lists[arg.Key] = arg.Vals; arg.Vals == nil {
					names = append(names, arg.Key)
				}
			}
			switch d.Cmd {
			case "join":
				w.join(names)
			case "run":
				w.run(names)
			case "go-on":
				w.goOn(names)
			case "meet":
				return w.meet(names, lists["quorum"], lists["forgot"])
			case "copy", "put-back", "renew", "adopt":
				for _, name := range names {
					w.change(d.Cmd, name)
				}
			default:
				t.Fatalf("there is no command %s", d.Cmd)
			}
			return ""
		})
	})
}

func (w *world) change(command, name string) {
	s := w.servers[name]
	switch command {
	case "copy":
		w.copies[name] = *s
	case "put-back":
		*s = w.copies[name]
	case "renew":
		s.History = History{}.Merge(w.servers["s2"].History).Renew(s.ID, "renewed")
		s.Servers = w.servers["s2"].Servers
		s.LastSeat = w.servers["s2"].LastSeat
	case "adopt":
		for _, other := range w.servers {
			s.History = s.History.Merge(other.History)
		}
	}
}

// Servers that only stop and start, in any order and with any of them away, never look as if one went back.
func TestOutagesAloneSetNobodyApart(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	names := []string{"s1", "s2", "s3", "s4", "s5"}
	w := &world{servers: map[string]*Report{}}
	w.join(names)
	for round := range 500 {
		random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		w.run(names[:3+random.IntN(3)])
		for _, a := range w.servers {
			for _, b := range w.servers {
				if relation := a.Relate(*b); relation != Together {
					t.Fatalf("round %d: %s is %s of %s", round, a.ID, relation, b.ID)
				}
			}
		}
	}
	if got := len(w.servers["s1"].History["s1"]); got != remembered {
		t.Errorf("%d runs are kept, want %d", got, remembered)
	}
}

func TestAJoinerHasForgottenNothing(t *testing.T) {
	peer := Report{ID: "s2", History: History{}.Note("s1", "old", 100), Quorum: true, Servers: []identity.ID{"s1", "s2"}}
	joiner := Report{ID: "s1", Joining: true}
	if got := joiner.Relate(peer); got != Together {
		t.Errorf("a joiner is %s", got)
	}
	joiner.Joining = false
	if got := joiner.Relate(peer); got != Behind {
		t.Errorf("a voter with no history is %s", got)
	}
}
