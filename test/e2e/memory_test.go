package e2e

import (
	"flag"
	"testing"
	"time"

	"rove/test/lab"
	"rove/test/stage"
)

// The defaults are the limits that docs/platforms.md names.
var (
	serverMiB = flag.Int("server-mib", 576, "the server's limit in TestLongLeastMemory")
	agentMiB  = flag.Int("agent-mib", 256, "the agent's limit in TestLongLeastMemory")
)

func TestLongLeastMemory(t *testing.T) {
	l := lab.New(t)
	server, agent := stage.NewNode(l, "server", "10.1.0.10"), stage.NewNode(l, "agent", "10.1.0.20")
	server.LimitMemory(*serverMiB)
	agent.LimitMemory(*agentMiB)
	for _, n := range []*stage.Node{server, agent} {
		// The copy is dropped from the cache, so that its pages count for whoever reads them next.
		n.OwnBinary().Run("dd", "if=/usr/local/bin/rove", "iflag=nocache", "count=0")
	}
	server.Start("server")
	agent.Join("agent", server)
	app := stage.Deploy(server.Ready(), agent.Ready())
	for _, n := range app.Nodes {
		runPods(n, server.API(), 3) // besides the application's two
	}
	steady := stage.Steady(app.Nodes, "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "containerd", "coredns")

	stage.Moves{server: "10.1.0.11", agent: "10.1.0.21"}.Running()
	t.Logf("after a move: %+v", app.Recover(server))
	steady()

	// A node that thrashes reads the same pages again and again, however idle it is, at hundreds of MiB a second.
	const settle, watch, mostMiB = 30 * time.Second, 30 * time.Second, 150
	time.Sleep(settle)
	before := []float64{server.ReadMiB(), agent.ReadMiB()}
	time.Sleep(watch)
	for i, n := range app.Nodes {
		read := n.ReadMiB() - before[i]
		t.Logf("%s has read %.1f MiB in %s, and %.0f before; memory: %v", n.Name, read, watch, before[i], n.Memory())
		if read > mostMiB {
			t.Errorf("%s thrashes", n.Name)
		}
	}
	steady()
}
