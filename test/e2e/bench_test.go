package e2e

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rove/test/lab"
	"rove/test/stage"
)

// timings reports the median and the worst of each figure, in seconds.
type timings map[string][]time.Duration

func (t timings) add(figure string, d time.Duration) { t[figure] = append(t[figure], d) }

func (t timings) report(b *testing.B) {
	b.Helper()
	b.ReportMetric(0, "ns/op")
	for figure, all := range t {
		slices.Sort(all)
		b.ReportMetric(all[len(all)/2].Seconds(), figure+"-s")
		b.ReportMetric(all[len(all)-1].Seconds(), figure+"-worst-s")
	}
}

// The clock runs from starting rove on an empty disk until a pod's program is running.
func BenchmarkFirstPod(b *testing.B) {
	t, l := timings{}, lab.New(b)
	pod := &core.Pod{
		ObjectMeta: meta.ObjectMeta{Name: "first"},
		Spec:       core.PodSpec{Containers: []core.Container{{Name: "it", Image: stage.Image, Args: []string{"serve", ":8080"}}}},
	}
	for i := 0; b.Loop(); i++ {
		n := stage.NewNode(l, fmt.Sprint("solo", i), "10.1.0.10")
		began := time.Now()
		n.Start("server")
		l.Eventually("the kubeconfig", func() error { return errorOf(os.Stat(n.Path(stage.Kubeconfig))) })
		l.Eventually("a pod to be taken", func() error {
			return errorOf(n.API().CoreV1().Pods("default").Create(context.Background(), pod, meta.CreateOptions{}))
		})
		l.Eventually("the pod", func() error {
			if len(n.PIDs("/probe")) == 0 {
				return os.ErrNotExist
			}
			return nil
		})
		t.add("pod", time.Since(began))
		n.Crash()
	}
	t.report(b)
}

// rest lets a move be forgotten, or the next would be damped as flapping.
func rest() { time.Sleep(13 * time.Second) }

func benchmarkMoves(b *testing.B, app *stage.App, servers []*stage.Node) {
	b.Helper()
	t := timings{}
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
	t := timings{}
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
	t := timings{}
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
