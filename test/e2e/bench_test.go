package e2e

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"rove/test/lab"
	"rove/test/stage"
)

// figures holds each run's value, by a name that ends in its unit.
type figures map[string][]float64

func (f figures) note(name string, value float64) { f[name] = append(f[name], value) }

func (f figures) add(name string, took time.Duration) { f.note(name+"-s", took.Seconds()) }

func (f figures) median(name string) float64 {
	return slices.Sorted(slices.Values(f[name]))[len(f[name])/2]
}

// report gives each median, and for times the worst too.
func (f figures) report(b *testing.B) {
	b.Helper()
	b.ReportMetric(0, "ns/op")
	for name, all := range f {
		b.ReportMetric(f.median(name), name)
		if what, isTime := strings.CutSuffix(name, "-s"); isTime {
			b.ReportMetric(slices.Max(all), what+"-worst-s")
		}
	}
}

// rest lets a move be forgotten, or the next would be damped as flapping.
func rest() { time.Sleep(13 * time.Second) }

func benchmarkMoves(b *testing.B, app *stage.App, servers []*stage.Node) {
	b.Helper()
	t := figures{}
	for i := 0; b.Loop(); i++ {
		rest()
		moves := stage.Moves{}
		for j, n := range app.Nodes {
			moves[n] = fmt.Sprint("10.1.0.", 100+10*(i%15)+j)
		}
		moves.Running()
		r := app.Recover(servers...)
		t.add("writes", r.Writes)
		t.add("traffic", r.Traffic)
		t.add("everything", r.Everything)
	}
	t.report(b)
}

func BenchmarkPairMoves(b *testing.B) {
	server, agent := pair(lab.New(b))
	benchmarkMoves(b, stage.Deploy(server, agent), []*stage.Node{server})
}

func BenchmarkAllMove(b *testing.B) {
	app, servers := fourNodes(lab.New(b))
	benchmarkMoves(b, app, servers)
}

// The clock runs from when the last machine's rove is started.
func BenchmarkAllMoveSwitchedOff(b *testing.B) {
	t := figures{}
	app, _ := fourNodes(lab.New(b))
	for i := 0; b.Loop(); i++ {
		renumbered(app.Nodes, fmt.Sprint("10.1.0.", 100+i%100)).SwitchedOff()
		t.add("traffic", app.Admin.Eventually("pod traffic", func() error { return cmp.Or(app.Find(), app.Traffic()) }))
		app.Await()
	}
	t.report(b)
}

// The server that fails is etcd's leader, which is the worst case.
func BenchmarkFailover(b *testing.B) {
	t := figures{}
	app, servers := fourNodes(lab.New(b))
	for b.Loop() {
		for _, o := range outages {
			victim := leaderOf(servers)
			works := callsWork(app, without(app.Nodes, victim))
			o.begin(victim)
			t.add(strings.ReplaceAll(o.name, " ", "-"), victim.Eventually("calls to fail over", works))
			o.end(victim)
			allReady(servers)
		}
	}
	t.report(b)
}
