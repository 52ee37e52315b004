package e2e

import (
	"context"
	"fmt"
	"net"
	"syscall"
	"testing"
	"time"

	"rove/internal/base/health"
	"rove/test/lab"
	"rove/test/stage"
)

var everyCall = []string{stage.DNS, stage.API, stage.Stream}

const namesYAML = `
apiVersion: v1
kind: Service
metadata: {name: headless}
spec: {clusterIP: None, publishNotReadyAddresses: true, selector: {app: web}, ports: [{port: 8080}]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: coredns-custom, namespace: kube-system}
data:
  office.server: |
    office.test:53 {
      hosts {
        10.8.8.8 printer.office.test
      }
    }
`

// askNodeDNS is for a node that may have no pods, and no Services.
func askNodeDNS(n *stage.Node, name string) func() (string, error) {
	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return n.Dial(ctx, network, "192.0.0.42:6453")
	}}
	return func() (string, error) {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		addrs, err := resolver.LookupNetIP(ctx, "ip4", name)
		return fmt.Sprint(addrs), err
	}
}

// oneDataPath waits until another process has taken over from these.
func oneDataPath(n *stage.Node, before []int) {
	n.Helper()
	n.Eventually("a new data path", func() error {
		if now := n.PIDs("coredns"); len(now) != 1 || now[0] == before[0] {
			return fmt.Errorf("it was %v, and is %v", before, now)
		}
		return nil
	})
}

func restart(n *stage.Node, signal syscall.Signal) {
	n.Helper()
	before := n.PIDs("coredns")
	n.Process.End(signal)
	n.Start().Ready()
	oneDataPath(n, before)
}

func TestPodsDoNotDependOnRove(t *testing.T) {
	l := lab.New(t)
	resolver := l.Host("resolver").Plug("eth0", "lan", "10.1.0.53/24")
	resolver.Start("dnsmasq", "--keep-in-foreground", "--conf-file=/dev/null", "--no-resolv", "--local=/#/", "--host-record=outside.test,10.9.9.9")
	server := stage.NewNode(l, "server", "10.1.0.10").Start("server", "--disable", "metrics-server")
	agent := stage.NewNode(l, "agent", "10.1.0.20")
	agent.Write("/etc/lab-resolv.conf", "nameserver 10.1.0.53\n")
	agent.Join("agent", server, "--resolv-conf", "/etc/lab-resolv.conf")
	app := stage.Deploy(server.Ready(), agent.Ready())
	server.Apply(namesYAML)
	onAgent, onServer := app.Depend(agent, server), app.Depend(server, agent)

	step(l, "a kubelet's start does not make its Node unready", func(t *testing.T) {
		const starting = `{"status": {"conditions": [{"type": "Ready", "status": "False", "message": "CSINode is not yet initialized"}]}}`
		has(t, agent.Run("curl", "--silent", "--insecure", "--noproxy", "*", "--cert", stage.DataDir+"/agent/kubelet-client.pem", "--request", "PATCH", "--data", starting,
			"--header", "Content-Type: application/strategic-merge-patch+json", "https://127.0.0.1:6444/api/v1/nodes/agent/status"), "restart does not make")
	})

	step(l, "an agent's rove is restarted, and killed", func(*testing.T) {
		restart(agent, syscall.SIGTERM)
		restart(agent, syscall.SIGKILL)
		onAgent.Undisturbed(everyCall...)
	})

	step(l, "DNS stays current while rove is stopped", func(*testing.T) {
		agent.Stop()
		server.Kubectl("create", "service", "clusterip", "later", "--clusterip", "10.43.0.77", "--tcp", "80")
		agent.Eventually("the new name", says("10.43.0.77", func() (string, error) { return app.Ask(agent, "/lookup?name=later") }))
		onAgent.Undisturbed(everyCall...)
		agent.Start().Ready()
	})

	names := map[string]string{
		"outside.test.": "10.9.9.9", "printer.office.test.": "10.8.8.8",
		"later.default.svc.cluster.local.": "10.43.0.77", "headless.default.svc.cluster.local.": "10.42.1.",
	}
	resolves := func() {
		l.Helper()
		for name, address := range names {
			agent.Eventually(name, says(address, askNodeDNS(agent, name)))
		}
	}

	step(l, "with no server, calls to the API are held and names resolve", func(*testing.T) {
		resolves()
		agent.Eventually("the Services on disk", says("10.43.0.77", outputOf(agent, "cat", stage.DataDir+"/agent/dns-services.json"), "10.42.1."))
		server.Stop()
		// On a busy machine, a handshake that the server had begun can be lost with it.
		onServer.Undisturbed(stage.DNS, stage.Stream)
		onServer.Reset()
		before := agent.PIDs("coredns")
		agent.Stop()
		agent.Start().Reports(health.NoServer, "")
		oneDataPath(agent, before)
		resolves()
		agent.Eventually("a name by way of the search path", says("10.9.9.9", func() (string, error) { return app.Ask(agent, "/lookup?name=outside.test") }))

		server.Start().Ready()
		onServer.Undisturbed(everyCall...)
		onAgent.Undisturbed(stage.DNS, stage.Stream)
	})

	step(l, "after a reboot with no server, names resolve", func(*testing.T) {
		server.Stop()
		agent.Crash()
		agent.PowerOn("lan", agent.Address)
		resolves()
	})

	step(l, "only stopping the pods ends the data path", func(t *testing.T) {
		same(t, "data paths", len(server.PIDs("coredns")), 1)
		server.Run("rove", "stop", "--all")
		same(t, "data paths", len(server.PIDs("coredns")), 0)
		agent.Run("rove", "uninstall", "--yes", "--purge", "--force")
		same(t, "data paths", len(agent.PIDs("coredns")), 0)
		same(t, "what is left of its files", agent.Run("sh", "-c", "find "+stage.DataDir+" -name 'dns*'; true"), "")
	})
}

// The figures are the longest that a pod on the restarted node has waited for a call.
func BenchmarkRestarts(b *testing.B) {
	f := figures{}
	server, agent := pair(lab.New(b))
	app := stage.Deploy(server, agent)
	dependants := map[*stage.Node]*stage.Dependant{agent: app.Depend(agent, server), server: app.Depend(server, agent)}
	for b.Loop() {
		for _, n := range app.Nodes {
			agent.Ready()
			dependants[n].Reset()
			restart(n, syscall.SIGTERM)
			for kind, tally := range dependants[n].Tallies(everyCall...) {
				f.add(n.Name+"-"+kind, tally.Longest)
				f.note(n.Name+"-"+kind+"-failures", float64(len(tally.Failures)))
			}
		}
	}
	f.report(b)
}
