package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"

	"rove/internal/base/health"
	"rove/internal/node/adminapi"
	"rove/test/lab"
	"rove/test/stage"
)

var serverNames = []string{"s1", "s2", "s3"}

// newServers returns three hosts at 10.1.0.11 to 10.1.0.13.
func newServers(l *lab.Lab) (servers []*stage.Node) {
	for i, name := range serverNames {
		servers = append(servers, stage.NewNode(l, name, fmt.Sprint("10.1.0.1", i+1)))
	}
	return servers
}

// threeServers creates a cluster on the first, and joins the others together.
func threeServers(l *lab.Lab, args ...string) []*stage.Node {
	servers := newServers(l)
	servers[0].Start(append([]string{"server"}, args...)...)
	for _, s := range servers[1:] {
		s.Join("server", servers[0], args...)
	}
	allReady(servers)
	return servers
}

func allReady(servers []*stage.Node) {
	for _, s := range servers {
		s.Ready()
	}
	servers[0].Voters(serverNames...)
}

// sameMembers notes etcd's members. The function that it returns waits until each server sees just those again.
func sameMembers(servers []*stage.Node) (check func()) {
	before := servers[0].Voters(serverNames...)
	return func() {
		for _, s := range servers {
			if after := s.Voters(serverNames...); !maps.Equal(before, after) {
				s.Fatalf("etcd's members changed from %v to %v", before, after)
			}
		}
	}
}

// directory is a DNS server on a router, and a load balancer that finds the servers through it.
type directory struct {
	*lab.Host
	dnsmasq *lab.Process
}

const haproxyConfig = `
resolvers lab
  nameserver router 127.0.0.1:53
  hold valid 1s
defaults
  mode tcp
  timeout connect 1s
  timeout client 10m
  timeout server 10m
  retries 3
  option redispatch 1
listen api
  bind :6443
  balance roundrobin
  default-server check inter 500 rise 1 fall 1 resolvers lab init-addr none
  server s1 s1.backend.test:6443
  server s2 s2.backend.test:6443
  server s3 s3.backend.test:6443
`

func newDirectory(router *lab.Host) directory {
	router.Write("/etc/names", "")
	return directory{router, startDNS(router, "--addn-hosts=/etc/names", "--local=/test/", "--local=//")}
}

// publish makes each node's name, with this suffix, lead to its address. api.lab.test is the router.
func (d directory) publish(suffix string, nodes ...*stage.Node) {
	text := "10.1.0.1 api.lab.test\n"
	for _, n := range nodes {
		text += n.Address + " " + n.Name + suffix + "\n"
	}
	d.Write("/etc/names", text)
	d.Eventually("dnsmasq", says("read /etc/names", func() (string, error) { return d.dnsmasq.Output(), nil }))
	d.Signal(d.dnsmasq.PID(), syscall.SIGHUP)
}

func (d directory) balance(servers []*stage.Node) *lab.Process {
	d.publish(".backend.test", servers...)
	d.Write("/etc/lab-haproxy.cfg", haproxyConfig)
	return d.Start("haproxy", "-db", "-f", "/etc/lab-haproxy.cfg")
}

func useDirectory(nodes ...*stage.Node) {
	for _, n := range nodes {
		n.Write("/etc/resolv.conf", "nameserver 10.1.0.1\n")
	}
}

func TestLongThreeServersBehindHAProxy(t *testing.T) {
	l := lab.New(t)
	d := newDirectory(stage.Routed(l))
	servers, client := newServers(l), stage.NewNode(l, "client", "10.1.0.50")
	useDirectory(append(slices.Clone(servers), client)...)
	haproxy := d.balance(servers)
	servers[0].Start("server", "--tls-san", "api.lab.test")
	for _, s := range servers[1:] {
		s.Start("server", "--server", "https://api.lab.test:6443", "--token", servers[0].Token())
	}
	allReady(servers)
	l.Eventually("s2's status", says("led by s", outputOf(servers[1], "rove", "status"), "tolerates 1 failure", "voter, leader"))

	client.Write("/var/tmp/kubeconfig", strings.ReplaceAll(servers[0].Read(stage.Kubeconfig), "127.0.0.1", "api.lab.test"))
	everyCallWorks := func() {
		for range 12 {
			has(l, client.Run("kubectl", "--kubeconfig", "/var/tmp/kubeconfig", "get", "nodes"), serverNames...)
		}
	}
	everyCallWorks()
	unchanged := sameMembers(servers)

	step(l, "a server comes back at another address", func(*testing.T) {
		servers[1].Stop()
		servers[1].Crash()
		everyCallWorks()
		l.Eventually("s1's status", says("not highly available", outputOf(servers[0], "rove", "status"), "voter, unreachable"))
		servers[1].PowerOn("lan", "10.1.0.112")
		d.publish(".backend.test", servers...)
		everyCallWorks()
		unchanged()
		// Its vote counts: with another server gone, there is no quorum without it.
		servers[0].Freeze()
		l.Eventually("a write", stage.Writes(servers[1].API()))
		servers[0].Thaw()
	})

	// From here on, every server moves to a subnet of its own, and one way to find each other is left each time.
	agent := stage.NewNode(l, "agent", "10.1.0.20")
	useDirectory(agent)
	agent.Start("agent", "--server", "api.lab.test", "--token", servers[0].Token()).Ready()
	app := stage.Deploy(append(slices.Clone(servers), agent)...)
	steady, verify := stage.Steady(app.Nodes, "etcd", "kube-apiserver"), stage.KeepWriting(servers...)
	heals := func() {
		l.Logf("%+v", app.Recover(servers...))
		unchanged()
		steady()
	}

	step(l, "found through the load balancer", func(*testing.T) {
		stage.Moves{servers[0]: "10.2.0.11", servers[1]: "10.3.0.12", servers[2]: "10.4.0.13", agent: "10.5.0.20"}.Running()
		d.publish(".backend.test", servers...)
		heals()
	})

	step(l, "found through DNS names", func(*testing.T) {
		haproxy.End(syscall.SIGKILL)
		stage.Moves{servers[0]: "10.6.0.11", servers[1]: "10.7.0.12", servers[2]: "10.8.0.13", agent: "10.9.0.20"}.Running()
		d.publish("", servers...)
		heals()
	})

	step(l, "found through an agent that stayed put", func(*testing.T) {
		d.dnsmasq.End(syscall.SIGKILL)
		stage.Moves{servers[0]: "10.2.0.21", servers[1]: "10.3.0.22", servers[2]: "10.4.0.23"}.Running()
		heals()
	})

	t.Logf("%d acknowledged writes are all there", verify(servers[0]))
}

// renumbered moves every node to the next one's address, and the last to a new one.
func renumbered(nodes []*stage.Node, fresh string) stage.Moves {
	m := stage.Moves{nodes[len(nodes)-1]: fresh}
	for i, n := range nodes[:len(nodes)-1] {
		m[n] = nodes[i+1].Address
	}
	return m
}

// fourNodes deploys the application on three servers and an agent, which is the last of its nodes.
func fourNodes(l *lab.Lab) (*stage.App, []*stage.Node) {
	servers := threeServers(l)
	agent := stage.NewNode(l, "agent", "10.1.0.20").Join("agent", servers[0]).Ready()
	return stage.Deploy(append(slices.Clone(servers), agent)...), servers
}

func leaderOf(servers []*stage.Node) *stage.Node {
	s := servers[0].Until("to know the leader", func(s adminapi.Status) bool { return s.Datastore != nil && s.Datastore.Leader != "" })
	return servers[slices.Index(serverNames, s.Datastore.Leader)]
}

func TestEverythingMoves(t *testing.T) {
	l := lab.New(t)
	app, servers := fourNodes(l)
	agent := app.Nodes[3]
	unchanged, steady, verify := sameMembers(servers), stage.Steady(app.Nodes, "etcd", "kube-apiserver"), stage.KeepWriting(servers...)

	heals := func() {
		l.Logf("%+v", app.Recover(servers...))
		unchanged()
		steady()
	}

	step(l, "to each other's addresses", func(*testing.T) {
		renumbered(app.Nodes, "10.1.0.30").Running()
		heals()
	})

	step(l, "to another subnet", func(*testing.T) {
		stage.Moves{servers[0]: "10.2.0.11", servers[1]: "10.2.0.12", servers[2]: "10.2.0.13", agent: "10.2.0.20"}.Running()
		heals()
	})

	step(l, "while switched off", func(t *testing.T) {
		stage.Moves{servers[0]: "10.1.0.43", servers[1]: "10.1.0.41", servers[2]: "10.1.0.42", agent: "10.1.0.11"}.SwitchedOff()
		app.Await()
		app.Recover(servers...)
		unchanged()
		t.Logf("%d acknowledged writes are all there", verify(servers[0]))
	})

	step(l, "each server fails", func(t *testing.T) {
		failsOver(t, app, servers)
	})

	step(l, "the agent boots first", func(*testing.T) {
		// After a power cut the agent is first, and the server that it joined through is gone for good.
		for _, n := range app.Nodes {
			n.Crash()
		}
		agent.PowerOn("lan", agent.Address).Reports(health.NoServer, "waiting for a server")
		for _, s := range servers[1:] {
			s.PowerOn("lan", s.Address)
		}
		agent.Ready()
		(&stage.App{Admin: servers[1].Ready(), Nodes: app.Nodes[1:]}).Await()
	})
}

// outage is a way for a server to fail, and to come back.
type outage struct {
	name       string
	begin, end func(*stage.Node)
}

var outages = []outage{
	{"killed", func(s *stage.Node) { s.Process.End(syscall.SIGKILL) }, func(s *stage.Node) { s.Start() }},
	{"frozen", func(s *stage.Node) { s.Freeze() }, func(s *stage.Node) { s.Thaw() }},
	{"cut off", func(s *stage.Node) { s.Patch("eth0", "") }, func(s *stage.Node) { s.Patch("eth0", "lan") }},
}

// callsWork is whether, on each of the nodes, a pod and the kubelet's own long-lived kind of client reach the API.
func callsWork(app *stage.App, nodes []*stage.Node) func() error {
	var calls []func() error
	for _, n := range nodes {
		client := n.Client(app.Nodes[0].Read(stage.Kubeconfig), "https://127.0.0.1:6444")
		n.Eventually("a first call", stage.Writes(client))
		calls = append(calls, stage.Writes(client), func() error { return errorOf(app.Ask(n, "/api")) })
	}
	return func() error { return stage.All(calls...) }
}

func without(nodes []*stage.Node, gone *stage.Node) []*stage.Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n *stage.Node) bool { return n == gone })
}

func failsOver(t *testing.T, app *stage.App, servers []*stage.Node) {
	t.Helper()
	// Each server fails in turn, so the one that came back last is needed for the next quorum.
	for i, o := range outages {
		victim := servers[i]
		works := callsWork(app, without(app.Nodes, victim))
		o.begin(victim)
		t.Logf("%s %s: %.1f s", victim.Name, o.name, victim.Eventually("calls to fail over", works).Seconds())
		o.end(victim)
		allReady(servers)
		victim.Eventually("calls on every node", callsWork(app, app.Nodes))
	}

	// A server whose own API server hangs sends its clients to the others.
	api := servers[0].PIDs("kube-apiserver")[0]
	works := callsWork(app, app.Nodes)
	servers[0].Signal(api, syscall.SIGSTOP)
	servers[0].Eventually("calls to avoid a hung API server", works)
	servers[0].Until("to say so", func(s adminapi.Status) bool { return !s.Ready })
	servers[0].Signal(api, syscall.SIGCONT)
	servers[0].Ready()
}
