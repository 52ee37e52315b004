package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"rove/internal/base/health"
	"rove/internal/mesh/wireguard/plan"
	"rove/internal/node/adminapi"
	"rove/test/lab"
	"rove/test/stage"
)

// rulesYAML has a pod with a host port and a LoadBalancer, and one that a policy isolates.
const rulesYAML = `
apiVersion: v1
kind: Pod
metadata: {name: open, labels: {app: open}}
spec:
  nodeName: agent
  containers: [{name: it, image: "lab.test/probe:1", args: [serve, ":8080"], env: [{name: NODE, value: open}], ports: [{containerPort: 8080, hostPort: 8090}]}]
---
apiVersion: v1
kind: Service
metadata: {name: open}
spec: {type: LoadBalancer, selector: {app: open}, ports: [{port: 8091, targetPort: 8080}]}
---
apiVersion: v1
kind: Pod
metadata: {name: closed, labels: {app: closed}}
spec: {nodeName: agent, containers: [{name: it, image: "lab.test/probe:1", args: [serve, ":8080"]}]}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: closed}
spec: {podSelector: {matchLabels: {app: closed}}, policyTypes: [Ingress, Egress]}
`

// awaitCutOff waits until exactly these Nodes have the taint.
func awaitCutOff(server *stage.Node, names ...string) {
	server.Helper()
	server.Eventually(fmt.Sprint("the taint on ", names), func() error {
		const tainted = `{{range .items}}{{$name := .metadata.name}}{{range .spec.taints}}{{if eq .key "rove/cut-off"}}{{$name}} {{end}}{{end}}{{end}}`
		got, err := server.Try("rove", "kubectl", "get", "nodes", "-o", "go-template="+tainted)
		if err == nil && !slices.Equal(strings.Fields(got), names) {
			return fmt.Errorf("it is on %q", got)
		}
		return err
	})
}

// isReady asks once.
func isReady(n *stage.Node, want bool) {
	n.Helper()
	status, err := n.Status()
	n.Must(err)
	if status.Ready != want {
		n.Fatalf("%s: ready is %t: %+v", n.Name, status.Ready, status.Conditions)
	}
}

func TestReadyIsTrue(t *testing.T) {
	l := lab.New(t)
	server, agent := pair(l)
	visitor := stage.NewNode(l, "visitor", "10.1.0.99")
	app := stage.Deploy(server, agent)
	server.Apply(rulesYAML)
	server.Kubectl("wait", "--for=condition=Ready", "--timeout=100s", "pod/open", "pod/closed")
	closed := stage.PodURL(server.Kubectl("get", "pod", "closed", "-o", "jsonpath={.status.podIP}"))
	steady := stage.Steady(app.Nodes)

	step(l, "rules come back after a flush", func(t *testing.T) {
		inPod := func(path string) func() error { return func() error { return errorOf(app.Ask(agent, path)) } }
		table := func(name string) func() error {
			return says("chain forward", outputOf(agent, "nft", "list", "table", "inet", name))
		}
		checks := map[string]func() error{
			"rove's table":    table("rove"),
			"NetworkPolicy":   table("rove-policy"),
			"DNS":             inPod("/lookup?name=web"),
			"the API":         inPod("/api"),
			"a host port":     says("open", fetch(visitor, "http://"+agent.Address+":8090")),
			"a LoadBalancer":  says("open", fetch(visitor, "http://"+agent.Address+":8091")),
			"the pod network": app.Traffic,
		}
		for what, check := range checks {
			l.Eventually(what, check)
		}
		for range 2 {
			agent.Run("nft", "flush", "ruleset")
			var waits []func() error
			for what, check := range checks {
				waits = append(waits, func() error {
					took, err := lab.Await(check)
					t.Logf("%s is back after %.1f s: %v", what, took.Seconds(), err)
					return err
				})
			}
			l.Must(stage.All(waits...))
		}
		l.Must(errorOf(agent.Fetch(closed)))
		refused(t, errorOf(app.Get(agent, closed)), "Timeout")
		same(t, "rules for the host port", strings.Count(agent.Run("nft", "list", "table", "ip", "cni_hostport"), "dport 8090"), 1)
		agent.Ready()
	})

	// The rule is in no firewall's usual place, so nothing but the probe can know of it.
	drop := func(hook, rule string) {
		script := "add table inet lab\ndelete table inet lab\ntable inet lab { chain c { type filter hook " + hook + " priority -310; " + rule + "\n}\n}"
		l.Must(errorOf(agent.Feed(script, "nft", "-f", "-")))
	}

	step(l, "pods lose DNS", func(t *testing.T) {
		drop("prerouting", `iifname "rove0" udp dport { 53, 6453 } drop`)
		refused(t, errorOf(app.Ask(agent, "/lookup?name=web")))
		isReady(agent, false)
		agent.Reports(health.PodNetwork, "pods cannot reach DNS at 192.0.0.42:6453, and the host can")
		awaitCutOff(server, "agent")
		isReady(server, true)
	})

	step(l, "pods lose Services, and then each other", func(*testing.T) {
		drop("prerouting", "ip daddr 10.43.0.1 drop")
		agent.Reports(health.PodNetwork, "Services do not work: pods reach the API")
		drop("forward", "ip saddr 10.42.0.0/16 drop")
		agent.Reports(health.PodNetwork, "pods on this node cannot reach each other")
	})

	step(l, "pods lose the other node's", func(t *testing.T) {
		drop("prerouting", "udp dport 8472 drop")
		goes(server, agent, plan.LAN)
		l.Eventually("pod traffic", app.Traffic)
		drop("prerouting", `udp dport 8472 drop; iifname "rove.wg" drop`)
		refused(t, app.Traffic())
		agent.Reports(health.CutOff, "pods on agent are cut off from those on server")
		server.Reports(health.PeerCutOff, "WireGuard does not carry their traffic")
		awaitCutOff(server, "agent")
		isReady(server, true)
	})

	step(l, "the last place for pods is not tainted", func(*testing.T) {
		server.Kubectl("cordon", "server")
		awaitCutOff(server)
		server.Kubectl("uncordon", "server")
		awaitCutOff(server, "agent")
	})

	step(l, "it heals, and nothing was evicted", func(*testing.T) {
		agent.Run("nft", "delete", "table", "inet", "lab")
		// WireGuard works first, and the change back to VXLAN loses a few packets.
		goes(server, agent, "")
		for _, n := range app.Nodes {
			n.Until("to be well", func(s adminapi.Status) bool { return s.Ready && len(s.Conditions) == 0 })
		}
		awaitCutOff(server)
		l.Must(app.Traffic())
		steady()
	})

	step(l, "the probe's devices go with rove, even if it is killed", func(t *testing.T) {
		has(t, agent.Run("ip", "link"), "vethrove")
		agent.Process.End(syscall.SIGKILL)
		agent.Eventually("them to go", func() error {
			if strings.Contains(agent.Run("ip", "link"), "vethrove") {
				return errors.New("they are there")
			}
			return nil
		})
		agent.Run("nft", "flush", "ruleset")
		agent.Start().Ready()
		l.Eventually("the host port, which was flushed meanwhile", says("open", fetch(visitor, "http://"+agent.Address+":8090")))
	})
}
