package e2e

import (
	"testing"

	"rove/test/lab"
	"rove/test/stage"
)

// The limits are those that docs/platforms.md names.
func TestLongLeastMemory(t *testing.T) {
	l := lab.New(t)
	server, agent := stage.NewNode(l, "server", "10.1.0.10"), stage.NewNode(l, "agent", "10.1.0.20")
	server.LimitMemory(640)
	agent.LimitMemory(256)
	server.OwnBinary().Start("server")
	agent.OwnBinary().Join("agent", server)
	app := stage.Deploy(server.Ready(), agent.Ready())
	steady := stage.Steady(app.Nodes, "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "containerd", "coredns")

	stage.Moves{server: "10.1.0.11", agent: "10.1.0.21"}.Running()
	t.Logf("after a move: %+v", app.Recover(server))
	steady()
}
