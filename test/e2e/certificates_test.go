package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"rove/internal/kube/credentials"
	"rove/internal/node/adminapi"
	"rove/test/lab"
	"rove/test/stage"
)

func TestWrongClocksAndRotation(t *testing.T) {
	l := lab.New(t)
	server, agent := withClock(stage.NewNode(l, "server", "10.1.0.10")), withClock(stage.NewNode(l, "agent", "10.1.0.20"))
	server.Write(clockFile, time.Until(time.Unix(0, 0)).String())
	agent.Write(clockFile, "24h")
	server.Start("server")
	agent.Join("agent", server)
	agent.Until("to have joined", func(s adminapi.Status) bool { return s.Cluster != "" })
	server.Write(clockFile, "24h")
	app := stage.Deploy(server.Ready(), agent.Ready())
	server.Write(clockFile, "0s")
	agent.Write(clockFile, "0s")
	has(t, server.Run("rove", "certificate", "check"), "etcd-peer", "is fine")

	step(l, "rotation restarts nothing", func(t *testing.T) {
		steady := stage.Steady(app.Nodes, "etcd", "kube-apiserver", "kubelet")
		for _, n := range app.Nodes {
			digests := func() string {
				return n.Run("sh", "-c", "cd "+stage.DataDir+"; sha256sum $(find agent server -maxdepth 2 -name '*.pem')")
			}
			before := digests()
			n.Run("rove", "certificate", "rotate")
			for line := range strings.Lines(digests()) {
				if strings.Contains(before, line[:64]) {
					t.Errorf("%s kept %s", n.Name, line)
				}
			}
		}
		app.Recover(server)
		steady()
	})

	step(l, "a failed rotation is an Event", func(t *testing.T) {
		agent.Run("sh", "-c", "mount --rbind $0 $0 && mount -o remount,bind,ro $0", stage.DataDir+"/agent")
		refused(t, errorOf(agent.Try("rove", "certificate", "rotate")), "read-only file system")
		has(t, server.Kubectl("describe", "node", "agent"), "CertificateRenewalFailed")
	})
}

func TestLongShortLivedCertificates(t *testing.T) {
	const lifetime = 2 * time.Minute
	l := lab.New(t)
	server, second, agent := stage.NewNode(l, "server", "10.1.0.10"), stage.NewNode(l, "second", "10.1.0.11"), stage.NewNode(l, "agent", "10.1.0.20")
	for _, n := range []*stage.Node{server, second, agent} {
		n.Env = []string{fmt.Sprint(credentials.LifetimeVariable, "=", lifetime)}
	}
	app := stage.Deploy(server.Start("server").Ready(), second.Join("server", server).Ready(), agent.Join("agent", server).Ready())
	second.Eventually("metrics", func() error { return errorOf(second.Try("rove", "kubectl", "top", "node", "agent")) })

	step(l, "renewals go unnoticed", func(t *testing.T) {
		steady, rounds := stage.Steady(app.Nodes, "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy", "coredns"), 0
		for began := time.Now(); time.Since(began) < 5*time.Minute; time.Sleep(time.Second) {
			rounds++
			// Each round has a new pod scheduled, and goes through kubelets, DNS, Services and metrics-server.
			name := fmt.Sprint("round-", rounds)
			server.Kubectl("run", name, "--image", stage.Image, "serve", ":8080")
			second.Kubectl("wait", "--for=condition=Ready", "--timeout=30s", "pod/"+name)
			l.Must(errors.Join(app.Works(), errorOf(second.Try("rove", "kubectl", "top", "node", "agent"))))
			server.Kubectl("delete", "pod", name, "--now", "--wait=false")
		}
		steady()
		t.Logf("%d rounds, and none failed", rounds)
	})

	step(l, "all expire while the nodes are off", func(t *testing.T) {
		for _, n := range app.Nodes {
			n.Crash()
		}
		time.Sleep(lifetime + 5*time.Second)
		for _, n := range app.Nodes {
			n.Boot()
			refused(t, errorOf(n.Try("rove", "certificate", "check")), "exit status 1")
			n.Connect("lan", n.Address).Start()
		}
		for _, n := range app.Nodes {
			n.Ready()
		}
		app.Await()
	})
}
