package e2e

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"

	"rove/internal/base/health"
	"rove/test/lab"
	"rove/test/stage"
)

// advertiser is a router that gives the switch "lan" an IPv6 prefix, as a home router does.
type advertiser struct {
	*lab.Host
	prefix string
}

func newAdvertiser(l *lab.Lab, prefix string) *advertiser {
	a := &advertiser{l.Router("router", map[string]string{"lan": "10.1.0.1/24"}), prefix}
	a.Run("sh", "-c", "echo 1 >/proc/sys/net/ipv6/conf/all/forwarding")
	a.Run("ip", "address", "add", prefix+"1/64", "dev", "lan", "nodad")
	a.Start("dnsmasq", "--keep-in-foreground", "--conf-file=/dev/null", "--port=0", "--log-facility=-",
		"--enable-ra", "--dhcp-range=::,constructor:lan,ra-only", "--ra-param=lan,4,1800")
	return a
}

// renumber withdraws the prefix, and advertises another.
func (a *advertiser) renumber(prefix string) {
	a.Run("ip", "address", "add", prefix+"1/64", "dev", "lan", "nodad")
	a.Run("ip", "address", "del", a.prefix+"1/64", "dev", "lan")
	a.prefix = prefix
}

// address waits until a node has made itself an address in the prefix.
func (a *advertiser) address(n *stage.Node) (address string) {
	a.Helper()
	a.Eventually(n.Name+"'s address in "+a.prefix, func() error {
		line := strings.Fields(n.Run("ip", "-o", "address", "show", "dev", "eth0", "to", a.prefix+"/64", "-tentative"))
		if len(line) < 4 {
			return fmt.Errorf("it has none")
		}
		address = netip.MustParsePrefix(line[3]).Addr().String()
		return nil
	})
	return address
}

const dualServiceYAML = `
apiVersion: v1
kind: Service
metadata: {name: dual}
spec: {selector: {app: web}, ipFamilyPolicy: RequireDualStack, ports: [{port: 80, targetPort: 8080}]}
`

// reachesAll has a node's pod call a Service until every node's pod has answered.
func reachesAll(app *stage.App, from *stage.Node, url string) {
	from.Helper()
	heard := map[string]bool{}
	from.Eventually("every pod to answer at "+url, func() error {
		name, err := app.Get(from, url)
		if err == nil {
			heard[name] = true
		}
		if len(heard) < len(app.Nodes) {
			return fmt.Errorf("heard %v: %w", heard, err)
		}
		return nil
	})
}

func TestDualStack(t *testing.T) {
	l := lab.New(t)
	router := newAdvertiser(l, "2001:db8:1::")
	router.Start("probe", "serve", ":8080")
	server := stage.NewNode(l, "server", "10.1.0.10").Start("server", "--cluster-cidr", "10.42.0.0/16,fd00:42::/56", "--flannel-ipv6-masq")
	agent := stage.NewNode(l, "agent", "10.1.0.20").Join("agent", server)
	app := stage.Deploy(server.Ready(), agent.Ready())
	server.Apply(dualServiceYAML)
	services := strings.Fields(server.Kubectl("get", "service", "dual", "-o", "jsonpath={.spec.clusterIPs[*]}"))
	same(t, "families of the pod and the Service", len(app.URLs(agent))+len(services), 4)

	works := func() {
		l.Helper()
		for _, n := range app.Nodes {
			own := router.address(n)
			n.Eventually("the Node's addresses", says(n.Address+" "+own+" "+n.Name, func() (string, error) {
				return server.Try("rove", "kubectl", "get", "node", n.Name, "-o", "jsonpath={.status.addresses[*].address}")
			}))
			n.Ready()
			n.Eventually("the pod to be masqueraded", says(own, func() (string, error) { return app.Get(n, stage.PodURL(router.prefix+"1")+"/caller") }))
			n.Eventually("the name's IPv6 address", says(services[1], func() (string, error) { return app.Ask(n, "/lookup6?name=dual") }))
			for _, address := range services {
				reachesAll(app, n, "http://"+net.JoinHostPort(address, "80"))
			}
			has(l, n.Run("ip", "-6", "route", "show", "default"), "proto ra")
		}
		app.Recover(server)
	}

	step(l, "both families work", func(*testing.T) {
		works()
	})

	step(l, "the router changes its prefix", func(*testing.T) {
		steady := stage.Steady(app.Nodes, "etcd", "kube-apiserver")
		router.renumber("2001:db8:2::")
		works()
		steady()
	})
}

func TestIPv6Only(t *testing.T) {
	l := lab.New(t)
	server, agent := stage.NewNode(l, "server", ""), stage.NewNode(l, "agent", "")
	renumber := func(prefix string) {
		for n, host := range map[*stage.Node]string{server: "10", agent: "20"} {
			n.Address = prefix + host
			n.Run("ip", "-6", "address", "flush", "dev", "eth0", "scope", "global")
			n.Run("ip", "address", "add", n.Address+"/64", "dev", "eth0")
		}
	}
	server.Plug("eth0", "lan", "")
	agent.Plug("eth0", "lan", "")
	renumber("2001:db8:1::")
	server.Start("server", "--node-ip", server.Address).Fails(2, "node-ip has no IPv4 address", "give cluster-cidr")
	server.Start("server", "--cluster-cidr", "fd00:42::/56", "--service-cidr", "fd00:43::/112")
	app := stage.Deploy(server.Ready(), agent.Join("agent", server).Ready())

	step(l, "pods and Services", func(t *testing.T) {
		has(t, app.URLs(agent)[0], "[fd00:42:0:1::")
		reachesAll(app, agent, "http://web")
	})

	step(l, "both nodes move", func(t *testing.T) {
		steady := stage.Steady(app.Nodes, "etcd", "kube-apiserver")
		renumber("2001:db8:2::")
		t.Logf("both moved: %+v", app.Recover(server))
		steady()
	})

	step(l, "a node prefers a privacy address", func(*testing.T) {
		agent.Run("sh", "-c", "echo 2 >/proc/sys/net/ipv6/conf/eth0/use_tempaddr")
		agent.Run("ip", "address", "change", agent.Address+"/64", "dev", "eth0", "mngtmpaddr")
		agent.Eventually("the kernel to send from it", func() error {
			if route := agent.Run("ip", "route", "get", server.Address); strings.Contains(route, "src "+agent.Address+" ") {
				return errors.New(route)
			}
			return nil
		})
		agent.Eventually("pod traffic", app.Traffic)
	})

	step(l, "pods go on while rove is stopped", func(*testing.T) {
		agent.Stop()
		agent.Eventually("pod traffic", app.Traffic)
	})
}

func TestHostGW(t *testing.T) {
	l := lab.New(t)
	stage.Routed(l)
	server := stage.NewNode(l, "server", "10.1.0.10").Start("server", "--flannel-backend", "host-gw")
	agent := stage.NewNode(l, "agent", "10.1.0.20").Join("agent", server)
	app := stage.Deploy(server.Ready(), agent.Ready())

	step(l, "routes replace VXLAN", func(t *testing.T) {
		has(t, server.Run("ip", "route"), "10.42.1.0/24 via 10.1.0.20")
		refused(t, errorOf(server.Try("ip", "link", "show", "rove.vxlan")), "does not exist")
	})

	step(l, "a move on the LAN", func(*testing.T) {
		stage.Moves{server: "10.1.0.11", agent: "10.1.0.21"}.Running()
		app.Recover(server)
	})

	step(l, "a move off the LAN", func(*testing.T) {
		stage.Moves{agent: "10.2.0.20"}.Running()
		server.Reports(health.NoRoute, "agent has no IPv4 address on a LAN of this host's")
	})
}
