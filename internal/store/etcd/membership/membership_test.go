package membership

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
)

// world is a roster and an etcd. A server's URL is its name.
type world struct {
	View
	reconciler Reconciler
	now        time.Time
	lastID     uint64
	// behind holds the learners that etcd would not promote.
	behind map[string]bool
}

func newWorld(voters ...string) *world {
	w := &world{View: View{Self: voters[0]}, now: time.Unix(1, 0), behind: map[string]bool{}}
	for _, name := range voters {
		w.join(name)
		w.lastID++
		w.Members = append(w.Members, Member{ID: w.lastID, URL: name})
	}
	return w
}

func (w *world) join(name string) {
	w.Servers = append(w.Servers, Server{Name: name, URL: name, Reachable: true})
}

func (w *world) server(name string) *Server {
	return &w.Servers[slices.IndexFunc(w.Servers, func(s Server) bool { return s.URL == name })]
}

func (w *world) apply(a Action) {
	switch member := slices.IndexFunc(w.Members, func(m Member) bool { return m.ID == a.Member }); a.Verb {
	case Add:
		w.lastID++
		w.Members = append(w.Members, Member{ID: w.lastID, URL: a.URL, Learner: true})
	case Promote:
		w.Members[member].Learner = w.behind[a.URL]
	case Drop:
		w.Members = slices.Delete(w.Members, member, member+1)
	case Forget:
		w.Servers = slices.DeleteFunc(w.Servers, func(s Server) bool { return s.URL == a.URL })
	case HandOver:
		w.Self, w.reconciler = a.URL, Reconciler{}
	case Wait:
	}
}

func (w *world) step() Action {
	a := w.reconciler.Next(w.now, w.View)
	w.apply(a)
	return a
}

func TestScenarios(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		var w *world
		datadriven.RunTest(t, path, func(_ *testing.T, d *datadriven.TestData) string {
			var args []string
			for _, arg := range d.CmdArgs {
				args = append(args, arg.String())
			}
			switch d.Cmd {
			case "voters":
				w = newWorld(args...)
			case "join":
				w.join(args[0])
			case "up", "down":
				w.server(args[0]).Reachable = d.Cmd == "up"
			case "behind":
				w.behind[args[0]] = true
			case "after":
				wait, _ := time.ParseDuration(args[0])
				w.now = w.now.Add(wait)
			case "remove":
				if err := w.CanLose(args[0]); err != nil {
					return err.Error()
				}
				w.server(args[0]).Leaving = true
			case "tolerance":
				return fmt.Sprint(w.Tolerance())
			case "step":
				if a := w.step(); a.Verb != Wait {
					return string(a.Verb) + " " + a.URL
				}
				return "wait"
			default:
				return "no such command"
			}
			return ""
		})
	})
}

// Servers join, fail and are removed at random. In every other run the reconciler crashes at each step,
// before or after its action has taken effect.
func TestSimulation(t *testing.T) {
	for seed := range uint64(1000) {
		random := rand.New(rand.NewPCG(seed, 0))
		w := newWorld("s0")
		for i := range 200 {
			w.now = w.now.Add(time.Duration(random.IntN(10)) * time.Second)
			switch s := &w.Servers[random.IntN(len(w.Servers))]; random.IntN(8) {
			case 0:
				w.join(fmt.Sprint("s", i+1))
			case 1, 2:
				s.Reachable = s.URL == w.Self || random.IntN(3) > 0
			case 3:
				s.Leaving = s.Leaving || w.Tolerance() >= 0 && w.CanLose(s.URL) == nil
			}
			if w.Tolerance() < 0 {
				continue // there is no leader
			}
			a := w.reconciler.Next(w.now, w.View)
			if seed%2 == 0 {
				if w.reconciler = (Reconciler{}); random.IntN(2) == 0 {
					continue
				}
			}
			if w.apply(a); !w.sound() {
				t.Fatalf("seed %d: after %v: %+v", seed, a, w.View)
			}
		}
		for i := range w.Servers {
			w.Servers[i].Reachable = true
		}
		for range 200 {
			w.step()
		}
		unfinished := slices.ContainsFunc(w.Servers, func(s Server) bool { return s.Leaving }) || slices.ContainsFunc(w.Members, func(m Member) bool { return m.Learner })
		if unfinished || len(w.Members) != len(w.Servers) {
			t.Fatalf("seed %d: with every server up, it ends at %+v", seed, w.View)
		}
	}
}

// sound is whether most voters are up, at most one member learns, and each member is one server of the roster.
func (w *world) sound() bool {
	var voters, up, learners int
	var urls []string
	for _, m := range w.Members {
		if slices.Contains(urls, m.URL) || !slices.ContainsFunc(w.Servers, func(s Server) bool { return s.URL == m.URL }) {
			return false
		}
		urls = append(urls, m.URL)
		if m.Learner {
			learners++
		} else if voters++; w.server(m.URL).Reachable {
			up++
		}
	}
	return 2*up > voters && learners <= 1
}

func TestWhoMayRestart(t *testing.T) {
	for _, c := range []struct {
		voters, down int
		may          bool
	}{{1, 0, true}, {2, 0, true}, {2, 1, false}, {3, 0, true}, {3, 1, false}, {4, 1, false}, {5, 1, true}, {5, 2, false}} {
		w := newWorld([]string{"a", "b", "c", "d", "e"}[:c.voters]...)
		for i := range c.down {
			w.Servers[1+i].Reachable = false
		}
		if err := w.CanRestart("a"); (err == nil) != c.may {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
