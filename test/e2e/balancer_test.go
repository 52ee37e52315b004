package e2e

import (
	"fmt"
	"strings"
	"testing"

	"rove/test/lab"
	"rove/test/stage"
)

func balancerYAML(name string, port int, more string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {type: LoadBalancer, %s
		ports: [{name: t, port: %[3]d, targetPort: 8080}, {name: u, port: %[3]d, targetPort: 8080, protocol: UDP}]}}`, name, more, port)
}

func addressesOf(server *stage.Node, service string) func() (string, error) {
	return listed(server, "service", service, "-o", "jsonpath={.status.loadBalancer.ingress[*].ip}")
}

// unanswered waits until a call fails.
func unanswered(n *stage.Node, url string) {
	n.Helper()
	n.Eventually("no answer at "+url, func() error {
		if got, err := n.Fetch(url); err == nil {
			return fmt.Errorf("it says %q", got)
		}
		return nil
	})
}

func TestLoadBalancerAddresses(t *testing.T) {
	l := lab.New(t)
	settings := []string{"server", "--disable", "metrics-server", "--floating-ip", "10.1.0.200"}
	server := stage.NewNode(l, "server", "10.1.0.10").Start(settings...)
	agent := stage.NewNode(l, "agent", "10.1.0.20")
	laptop := stage.NewLaptop(l, "10.1.0.99")
	agent.Plug("eth1", "second", "10.2.0.20/24")
	laptop.Plug("eth1", "second", "10.2.0.99/24")
	laptop.Run("ip", "address", "add", "10.1.0.240/24", "dev", "eth0") // the pool's first
	// No server is where the agent is told that one is.
	agent.Start("agent", "--server", "10.1.0.77", "--token", server.Token(), "--node-external-ip", "203.0.113.20", "--node-iface", "eth0")
	app := stage.Deploy(server.Ready(), agent.Ready())
	server.Kubectl("label", "pod", app.Pod(agent), "on=agent")
	server.Kubectl("label", "pod", app.Pod(server), "on=server")
	const onAgent, onServer, local = "selector: {'on': agent},", "selector: {'on': server},", "externalTrafficPolicy: Local,"
	restart := func(more ...string) {
		server.Stop()
		server.Start(append(settings, more...)...).Ready()
	}

	var nodePort string
	step(l, "every address answers", func(*testing.T) {
		server.Apply(balancerYAML("everywhere", 80, onServer))
		server.Apply(balancerYAML("fenced", 81, onAgent+local+"loadBalancerSourceRanges: [10.2.0.0/24],"))
		server.Eventually("only the external address", says("[203.0.113.20 10.1.0.10]", addressesOf(server, "everywhere")))
		nodePort = server.Kubectl("get", "service", "everywhere", "-o", "jsonpath={.spec.ports[0].nodePort}")
		for _, port := range []string{"80", nodePort} {
			for _, address := range []string{"10.1.0.10", "10.1.0.20", "10.2.0.20", "10.1.0.200"} {
				laptop.Eventually(address+":"+port, says("server", fetch(laptop.Node, "http://"+address+":"+port)))
			}
			for _, n := range app.Nodes {
				n.Eventually("loopback on "+n.Name, says("xxxx", fetch(n, "http://127.0.0.1:"+port+"/bulk")))
			}
		}
		laptop.Eventually("UDP", says("server", askUDP(laptop.Node, "10.2.0.20:80")))
		agent.Eventually("UDP on loopback", says("server", askUDP(agent, "127.0.0.1:80")))
		laptop.Eventually("the caller's own address", says("10.2.0.99", fetch(laptop.Node, "http://10.2.0.20:81/caller")))
		unanswered(laptop.Node, "http://10.1.0.20:81")

		agent.Host.Start("NODE=the-host's-own", "probe", "serve", "127.0.0.1:80")
		agent.Eventually("a program of the host's to keep its port", says("the-host's-own", fetch(agent, "http://127.0.0.1")))
	})

	step(l, "a kubeconfig follows", func(*testing.T) {
		laptop.Use(server.Run("rove", "kubeconfig", "--follow"))
		l.Must(says("agent", as(laptop, "kubectl", "get", "nodes"))())
		l.Must(says("10.2.0.20", as(laptop, "rove", "discover"), "10.1.0.10")())
	})

	step(l, "a setting narrows that", func(*testing.T) {
		restart("--service-addresses", "node")
		for _, port := range []string{"80", nodePort} {
			unanswered(laptop.Node, "http://10.2.0.20:"+port)
			unanswered(server, "http://127.0.0.1:"+port)
			laptop.Eventually("the Node's address", says("server", fetch(laptop.Node, "http://10.1.0.20:"+port)))
		}
		l.Must(says("agent", as(laptop, "kubectl", "get", "nodes"))())
	})

	step(l, "two share a port on addresses from the pool", func(t *testing.T) {
		server.Kubectl("delete", "service", "everywhere", "fenced")
		restart("--load-balancer-pool", ".240-.243")
		server.Apply(balancerYAML("asked", 443, onServer+local+"loadBalancerIP: 10.1.0.243,"))
		server.Apply(balancerYAML("given", 443, onAgent+local))
		server.Eventually("the address that was asked for", says("[10.1.0.243]", addressesOf(server, "asked")))
		server.Eventually("the first free address", says("[10.1.0.241]", addressesOf(server, "given")))
		for address, node := range map[string]string{"10.1.0.241": "agent", "10.1.0.243": "server"} {
			laptop.Eventually(address, says(node, fetch(laptop.Node, "http://"+address+":443")))
			l.Must(says(laptop.Address, fetch(laptop.Node, "http://"+address+":443/caller"))())
		}
		refused(t, errorOf(laptop.Fetch("http://10.1.0.241:8081")), "refused") // a port of the host's

		agent.Stop()
		laptop.Run("ip", "neighbour", "flush", "all")
		l.Must(says("agent", fetch(laptop.Node, "http://10.1.0.241:443"))())
		agent.Start().Ready()
	})

	step(l, "an address follows its pod, and the subnet", func(t *testing.T) {
		server.Apply(balancerYAML("given", 443, onServer+local))
		laptop.Eventually("the other node", says("server", fetch(laptop.Node, "http://10.1.0.241:443")))
		server.Kubectl("delete", "service", "asked")
		for n, address := range map[*stage.Node]string{server: "10.3.0.10", agent: "10.3.0.20", laptop.Node: "10.3.0.99"} {
			n.Move(address)
		}
		laptop.Eventually("the same host part", says("server", fetch(laptop.Node, "http://10.3.0.241:443")))
		laptop.Eventually("kubectl", says("10.3.0.241", as(laptop, "kubectl", "get", "services")))

		server.Run("rove", "stop", "--all")
		if addresses := server.Run("ip", "-o", "address"); strings.Contains(addresses, "10.3.0.241") {
			t.Fatalf("the address outlasts the pods:\n%s", addresses)
		}
	})
}
