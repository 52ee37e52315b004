package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"rove/internal/base/health"
	"rove/internal/host/payload"
	"rove/internal/mesh/wireguard/plan"
	"rove/internal/node/adminapi"
	"rove/test/lab"
	"rove/test/stage"
)

var native = []string{"--flannel-backend", "wireguard-native"}

// capture records all that the nodes send. The function that it returns ends that, and has a sample from each that sent pods' payload.
func capture(nodes ...*stage.Node) (leaks func() []string) {
	const file = "/var/tmp/capture"
	var runs []*lab.Process
	for _, n := range nodes {
		run := n.Host.Start("tcpdump", "--immediate-mode", "-Z", "root", "-Q", "out", "-s", "400", "-i", "eth0", "-w", file)
		n.Eventually("the capture", says("listening on", printed(run)))
		runs = append(runs, run)
	}
	return func() (found []string) {
		for i, n := range nodes {
			runs[i].End(syscall.SIGTERM)
			packets := n.Read(file)
			if len(packets) < 10<<10 {
				n.Fatalf("the capture on %s has only %d bytes", n.Name, len(packets))
			}
			if probes := kubeletProbe.FindAllString(packets, -1); probes != nil {
				n.Logf("the kubelet on %s probed its old address: %q", n.Name, probes)
			}
			if sample := podPayload.FindString(kubeletProbe.ReplaceAllString(packets, "")); sample != "" {
				found = append(found, fmt.Sprintf("%s: %q", n.Name, sample))
			}
		}
		return found
	}
}

var (
	podPayload = regexp.MustCompile(`x{32}|GET /[ -~\r\n]*`)
	// kubeletProbe is the host's own traffic. Until it restarts after a move, a kubelet probes host-network pods at the old
	// address, which another node may have taken.
	kubeletProbe = regexp.MustCompile(`GET / HTTP/1.1\r\nHost: [\d.]+:8081\r\nUser-Agent: kube-probe/`)
)

// allGo waits until every pair of nodes has a path of this kind.
func allGo(nodes []*stage.Node, kind plan.Kind) {
	for i, a := range nodes {
		for _, b := range nodes[:i] {
			goes(a, b, kind)
		}
	}
}

// relayOf waits until a node reaches a peer through a server other than these, and returns that.
func relayOf(n, peer *stage.Node, except ...string) (relay string) {
	n.Helper()
	n.Until("to reach "+peer.Name+" through a server", func(s adminapi.Status) bool {
		if i := slices.IndexFunc(s.Peers, func(p adminapi.Peer) bool { return p.Name == peer.Name && p.Path != nil }); i >= 0 {
			relay = s.Peers[i].Path.Relay
		}
		return relay != "" && !slices.Contains(except, relay)
	})
	return relay
}

// lose has a node drop what arrives from its LAN and matches, ahead of any firewall.
func lose(n *stage.Node, match string) (mend func()) {
	script := fmt.Sprintf("table inet lab { chain c { type filter hook prerouting priority -310; iifname eth0 %s drop; }\n}", match)
	n.Must(errorOf(n.Feed(script, "nft", "-f", "-")))
	return func() { n.Run("nft", "delete", "table", "inet", "lab") }
}

func TestWireGuardBackend(t *testing.T) {
	l := lab.New(t)
	app, servers := fourNodes(l)
	agent := app.Nodes[3]
	steady := stage.Steady(app.Nodes)
	finish := app.Transfer(agent, servers[0])
	works := func() {
		l.Helper()
		l.Eventually("pod traffic", app.Traffic)
		l.Eventually("another node's address", seesPod(app, agent, servers[0].Address))
	}

	step(l, "VXLAN is in the clear, and needs no process", func(t *testing.T) {
		leaks := capture(app.Nodes...)
		allGo(app.Nodes, "")
		l.Must(app.Traffic())
		same(t, "nodes that sent payload", len(leaks()), len(app.Nodes))
		same(t, "WireGuard processes", len(agent.PIDs(payload.WireGuard)), 0)
	})

	step(l, "the cluster changes, but for a node whose rove is stopped", func(*testing.T) {
		agent.Stop()
		servers[1].Stop()
		servers[1].Start(slices.Concat(servers[1].Args, native)...)
		allGo(servers, plan.LAN)
		l.Eventually("pod traffic", app.Traffic)
		agent.Start()
		allGo(app.Nodes, plan.LAN)
		works()
		for _, n := range app.Nodes {
			n.Eventually("VXLAN to go", says("does not exist", func() (string, error) { return fmt.Sprint(errorOf(n.Try("ip", "link", "show", "rove.vxlan"))), nil }))
		}
	})

	leaks := capture(app.Nodes...)

	step(l, "every node moves", func(*testing.T) {
		renumbered(app.Nodes, "10.1.0.30").Running()
		l.Logf("%+v", app.Recover(servers...))
		allGo(app.Nodes, plan.LAN)
		works()
	})

	step(l, "rove restarts, and then the WireGuard process", func(*testing.T) {
		agent.Stop()
		l.Must(app.Traffic())
		agent.Start().Ready()
		agent.Signal(agent.PIDs(payload.WireGuard)[0], syscall.SIGKILL)
		l.Logf("traffic is back after %s", app.Reach(agent, servers[0]))
		works()
	})

	step(l, "the path changes, and its relay fails", func(*testing.T) {
		mend := lose(agent, "ip saddr "+servers[0].Address)
		first := relayOf(agent, servers[0])
		works()
		relay := servers[slices.Index(serverNames, first)]
		relay.Patch("eth0", "")
		relayOf(agent, servers[0], first)
		app.Reach(agent, servers[0])
		relay.Patch("eth0", "lan")
		mend()
		allGo(app.Nodes, plan.LAN)
		works()
	})

	step(l, "nothing was in the clear, restarted or cut", func(t *testing.T) {
		finish()
		same(t, "nodes that sent payload", fmt.Sprint(leaks()), "[]")
		steady()
	})

	step(l, "a removed node is shut out, though its WireGuard runs on", func(t *testing.T) {
		agent.Process.End(syscall.SIGKILL)
		l.Must(errorOf(app.Get(agent, app.URLs(servers[0])[0])))
		servers[0].Ready().Run("rove", "node", "remove", "agent")
		for _, s := range servers {
			s.Eventually("the key to go", func() error {
				if peers := strings.Fields(s.Run("wg", "show", "rove.wg", "peers")); len(peers) != 2 {
					return fmt.Errorf("there are %d", len(peers))
				}
				return nil
			})
			refused(t, errorOf(app.Get(agent, app.URLs(s)[0])), "Timeout")
		}
	})
}

func TestLongWireGuardFromTheStart(t *testing.T) {
	l := lab.New(t)
	router := newAdvertiser(l, "2001:db8:1::")
	server := stage.NewNode(l, "server", "10.1.0.10").Start(append([]string{"server", "--cluster-cidr", "10.42.0.0/16,fd00:42::/56"}, native...)...)
	agent := stage.NewNode(l, "agent", "10.1.0.20")
	holder := agent.Host.Start("probe", "serve", ":7000")
	agent.Join("agent", server, "--wireguard-port", "7000")

	step(l, "a port that is taken is named", func(*testing.T) {
		agent.Reports(health.WireGuard, "UDP port 7000")
		agent.Stop()
		agent.Join("agent", server, "--wireguard-port", "51820").Ready()
		holder.End(syscall.SIGKILL)
	})

	app := stage.Deploy(server.Ready(), agent)
	step(l, "both families are encrypted, to pods and to nodes", func(t *testing.T) {
		leaks := capture(app.Nodes...)
		same(t, "families", len(app.URLs(agent)), 2)
		l.Must(app.Traffic())
		for _, address := range []string{server.Address, router.address(server)} {
			l.Eventually("the node at "+address, seesPod(app, agent, address))
		}
		same(t, "nodes that sent payload", fmt.Sprint(leaks()), "[]")
		l.Must(says("1320", func() (string, error) { return app.Ask(agent, "/read?path=/sys/class/net/eth0/mtu") })())
	})

	step(l, "a process that no longer fits is replaced", func(t *testing.T) {
		finish := app.Transfer(agent, server)
		agent.Stop()
		agent.Join("agent", server, "--wireguard-port", "51821")
		server.Until("to use the new port", func(s adminapi.Status) bool { return s.Peers[0].Path.Endpoint.Port() == 51821 })
		same(t, "processes", len(agent.Ready().PIDs(payload.WireGuard)), 1)
		finish()
	})

	step(l, "IPv6 alone carries it", func(*testing.T) {
		defer lose(agent, "ip protocol udp")()
		agent.Until("to use IPv6", func(s adminapi.Status) bool { return s.Peers[0].Path.Endpoint.Addr().Is6() })
		l.Eventually("pod traffic", app.Traffic)
	})

	step(l, "nothing goes in the clear without the device", func(t *testing.T) {
		leaks := capture(agent)
		agent.Stop()
		agent.Run("ip", "link", "delete", "rove.wg")
		refused(t, errorOf(app.Get(agent, app.URLs(server)[0])), "Timeout")
		refused(t, seesPod(app, agent, server.Address)(), "Timeout")
		agent.Start().Ready()
		l.Eventually("pod traffic", app.Traffic)
		same(t, "nodes that sent payload", fmt.Sprint(leaks()), "[]")
	})

	step(l, "the cluster changes to VXLAN, but not to another CNI", func(*testing.T) {
		steady := stage.Steady(app.Nodes)
		server.Stop()
		server.Start("server", "--flannel-backend", "none").Fails(2, "cannot change between rove's network and another CNI")
		server.Start("server", "--flannel-backend", "vxlan")
		goes(server, agent, "")
		l.Eventually("pod traffic", app.Traffic)
		steady()
	})

	step(l, "uninstall leaves nothing", func(t *testing.T) {
		agent.Run("rove", "uninstall", "--yes")
		same(t, "WireGuard processes", len(agent.PIDs(payload.WireGuard)), 0)
		if left := agent.Run("sh", "-c", "ip link; ip rule; ip -6 rule"); strings.Contains(left, "rove") || strings.Contains(left, "6444") {
			t.Fatalf("left:\n%s", left)
		}
	})
}

func TestVMWithTheKernelsWireGuard(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	g := &guest{VM: stage.NewVM(l, "vm", "10.1.0.20", debian)}
	g.server = stage.NewNode(l, "server", "10.1.0.10").Start(append([]string{"server", "--token", sharedSecret, "--disable", "metrics-server,traefik"}, native...)...)
	goesBy := func(kind plan.Kind) {
		l.Helper()
		g.server.Until("to have a path that is "+string(kind), func(s adminapi.Status) bool { return s.Peers[0].Path.Kind == kind })
		g.works()
		l.Eventually("large packets", says("xxx", func() (string, error) { return g.ask("/bulk") }))
	}

	step(l, "it talks to wireguard-go", func(t *testing.T) {
		g.install()
		has(t, g.Run("ip", "-details", "link", "show", "rove.wg"), "wireguard")
		has(t, g.server.Run("ip", "-details", "link", "show", "rove.wg"), "tun type tun")
		goesBy(plan.LAN)
	})

	step(l, "after a move", func(*testing.T) {
		g.Move("10.1.0.21")
		goesBy(plan.LAN)
	})

	step(l, "over TCP", func(*testing.T) {
		lose(g.server, "ip protocol udp")
		goesBy(plan.TCP)
	})
}
