package e2e

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"

	"rove/internal/cluster"
	"rove/internal/host/payload"
	"rove/internal/mesh/wireguard/plan"
	"rove/internal/node/adminapi"
	"rove/test/lab"
	"rove/test/stage"
)

// sites are a server at home, and agents in an office and behind a mobile router. The first two LANs are numbered alike.
type sites struct {
	*stage.App
	home, office, mobile *lab.Host
	server, desk, box    *stage.Node
}

var (
	// onePort is all that the router at home forwards, and bothPorts lets it take UDP too.
	onePort   = lab.NAT{Outside: "wan", TCP: []string{"192.168.1.10:6443"}}
	bothPorts = lab.NAT{Outside: "wan", TCP: onePort.TCP, UDP: []string{"192.168.1.10:6444"}}

	keepsPorts  = lab.NAT{Outside: "wan"}
	randomPorts = lab.NAT{Outside: "wan", RandomPorts: true}
	noUDP       = lab.NAT{Outside: "wan", NoUDP: true}
)

// newSites connects the machines, and starts none.
func newSites(l *lab.Lab) *sites {
	s := &sites{
		home:   l.Router("home", map[string]string{"wan": "203.0.113.1/24", "home": "192.168.1.1/24"}),
		office: l.Router("office", map[string]string{"wan": "203.0.113.2/24", "office": "192.168.1.1/24"}),
		mobile: l.Router("mobile", map[string]string{"wan": "203.0.113.3/24", "mobile": "192.168.8.1/24"}),
		server: stage.NewNode(l, "server", "").Connect("home", "192.168.1.10"),
		desk:   stage.NewNode(l, "desk", "").Connect("office", "192.168.1.20"),
		box:    stage.NewNode(l, "box", "").Connect("mobile", "192.168.8.30"),
	}
	s.route(onePort, keepsPorts)
	return s
}

func (s *sites) start(args ...string) *sites {
	s.server.Start(append([]string{"server", "--token", sharedSecret}, args...)...)
	for _, agent := range []*stage.Node{s.desk, s.box} {
		agent.Start("agent", "--server", "https://203.0.113.1:6443", "--token", sharedSecret)
	}
	s.App = stage.Deploy(s.server.Ready(), s.desk.Ready(), s.box.Ready())
	return s
}

// route sets up the router at home, and the other two.
func (s *sites) route(home, others lab.NAT) {
	s.home.NAT(home)
	s.office.NAT(others)
	s.mobile.NAT(others)
}

// goes waits until two nodes both have a path of this kind to each other, or VXLAN if there is no kind.
func goes(a, b *stage.Node, kind plan.Kind) {
	a.Helper()
	backend := cluster.WireGuard
	if kind == "" {
		backend = cluster.VXLAN
	}
	for from, to := range map[*stage.Node]*stage.Node{a: b, b: a} {
		from.Eventually(fmt.Sprint("the path from ", from.Name, " to ", to.Name, " to be ", backend, " ", kind), func() error {
			s, err := from.Status()
			i := slices.IndexFunc(s.Peers, func(p adminapi.Peer) bool { return p.Name == to.Name && p.Path != nil })
			if i < 0 {
				return fmt.Errorf("there is none: %w", err)
			}
			if path := *s.Peers[i].Path; path.Backend != backend || path.Kind != kind || path.RoundTrip == 0 {
				return fmt.Errorf("it is %#v", path)
			}
			return nil
		})
	}
}

// seesPod checks that a node's pod reaches the host's network at an address, and is not masqueraded on the way.
func seesPod(app *stage.App, n *stage.Node, address string) func() error {
	return func() error {
		caller, err := app.Get(n, "http://"+net.JoinHostPort(address, "8081")+"/caller")
		if err == nil && !slices.Contains(app.URLs(n), stage.PodURL(caller)) {
			return fmt.Errorf("the call came from %s", caller)
		}
		return err
	}
}

// guardedYAML lets only the application's pods call each other, and puts a LoadBalancer before a pod in the office.
const guardedYAML = `
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: web}
spec: {podSelector: {matchLabels: {app: web}}, ingress: [{from: [{podSelector: {matchLabels: {app: web}}}]}]}
---
apiVersion: v1
kind: Pod
metadata: {name: shop, labels: {app: shop}}
spec: {nodeName: desk, containers: [{name: it, image: "lab.test/probe:1", args: [serve, ":8080"], env: [{name: NODE, value: shop}]}]}
---
apiVersion: v1
kind: Service
metadata: {name: shop}
spec: {type: LoadBalancer, selector: {app: shop}, ports: [{port: 8000, targetPort: 8080}]}
`

func TestThreeSites(t *testing.T) {
	l := lab.New(t)
	s := newSites(l).start("--disable", "metrics-server,traefik")
	s.server.Apply(guardedYAML)
	var shop string
	l.Eventually("the shop", func() (err error) {
		shop, err = s.server.PodAddress("shop")
		return err
	})
	l.Eventually("the shop to serve", says("shop", fetch(s.desk, stage.PodURL(shop))))
	steady := stage.Steady(s.Nodes)
	finish := s.Transfer(s.desk, s.box)

	// works checks what has to hold on every path.
	works := func() {
		l.Helper()
		l.Eventually("pod traffic", s.Traffic)
		l.Eventually("the LoadBalancer", says("xxx", fetch(&stage.Node{Host: s.mobile}, "http://"+s.box.Address+":8000/bulk")))
		l.Eventually("the policy", func() error {
			if name, err := s.desk.Fetch(stage.PodURL(shop) + "/get?url=" + s.URLs(s.box)[0]); err == nil || !strings.Contains(err.Error(), "Timeout") {
				return fmt.Errorf("a stranger got %q: %w", name, err)
			}
			return nil
		})
		l.Eventually("another node's address", seesPod(s.App, s.desk, s.box.Address))
	}

	step(l, "NATs that keep ports", func(t *testing.T) {
		goes(s.desk, s.box, plan.Direct)
		goes(s.server, s.box, plan.Direct)
		works()
		has(t, s.desk.Run("rove", "status"), "wireguard, direct")
		has(t, finds(s.desk), "WireGuard answers", "MTU 1320")
		l.Must(says(`rove_path{backend="wireguard-native",kind="direct",obstacle="",peer="box",relay=""} 1`,
			fetch(s.desk, "http://127.0.0.1:6446/metrics"), `rove_path_round_trip_seconds{peer="box"}`)())
	})

	step(l, "NATs that pick ports at random", func(*testing.T) {
		s.route(onePort, randomPorts)
		goes(s.desk, s.box, plan.Relayed)
		goes(s.server, s.box, plan.TCP)
		works()
	})

	step(l, "with the server's UDP port forwarded too", func(t *testing.T) {
		s.route(bothPorts, randomPorts)
		goes(s.server, s.box, plan.Direct)
		goes(s.server, s.desk, plan.Direct)
		works()
		goes(s.desk, s.box, plan.Relayed)
		has(t, finds(s.desk), "box (wireguard, through server): this node's NAT changes its packets' port")
	})

	step(l, "no UDP", func(t *testing.T) {
		s.route(bothPorts, noUDP)
		goes(s.server, s.desk, plan.TCP)
		goes(s.desk, s.box, plan.Relayed)
		works()
		has(t, finds(s.box), "server (wireguard, over TCP): no node answers this one by UDP")
	})

	step(l, "the relay and the paths outlive rove", func(*testing.T) {
		tunnels := stage.Steady(s.Nodes, payload.WireGuard)
		for _, n := range s.Nodes {
			n.Process.End(syscall.SIGKILL)
		}
		l.Must(s.Traffic())
		for _, n := range s.Nodes {
			n.Start()
		}
		for _, n := range s.Nodes {
			l.Must(s.Traffic())
			n.Ready()
		}
		tunnels()
	})

	step(l, "an agent comes home, and leaves again", func(*testing.T) {
		s.route(onePort, keepsPorts)
		goes(s.desk, s.box, plan.Direct)
		// The router gives the outer port 6444 to whoever sends first, and nobody would tell the server of another.
		goes(s.server, s.desk, plan.Direct)
		goes(s.server, s.box, plan.Direct)
		s.box.MoveTo("home", "192.168.1.30")
		goes(s.server, s.box, "")
		l.Eventually("pod traffic", s.Traffic)
		s.box.MoveTo("mobile", "192.168.8.30")
		goes(s.server, s.box, plan.Direct)
		works()
	})

	step(l, "one connection has lasted through all that", func(*testing.T) {
		finish()
		steady()
	})

	step(l, "stop --all ends the process", func(t *testing.T) {
		same(t, "processes", len(s.box.PIDs(payload.WireGuard)), 1)
		s.box.Run("rove", "stop", "--all")
		same(t, "processes", len(s.box.PIDs(payload.WireGuard)), 0)
	})
}

// The server runs no pods, one agent denies by default, and the other's uplink loses large packets in silence.
func TestLongAwkwardSites(t *testing.T) {
	l := lab.New(t)
	s := newSites(l)
	s.route(bothPorts, randomPorts)
	s.desk.Run("sh", "-ec", "iptables -P INPUT DROP; iptables -P FORWARD DROP")
	for _, h := range []*lab.Host{s.server.Host, s.desk.Host, s.box.Host} {
		h.Run("ip", "link", "set", "eth0", "gso_max_segs", "1")
	}
	narrow := func() {
		s.mobile.Run("nft", "insert", "rule", "ip", "nat", "through", "meta", "length", "gt", "1300", "drop")
	}
	narrow()
	s.server.Start(append([]string{"server", "--token", sharedSecret, "--disable-agent"}, native...)...)
	for _, agent := range []*stage.Node{s.desk, s.box} {
		agent.Start("agent", "--server", "https://203.0.113.1:6443", "--token", sharedSecret)
	}
	app := stage.DeployThrough(s.server.Ready(), s.desk.Ready(), s.box.Ready())

	step(l, "relayed", func(*testing.T) {
		goes(s.desk, s.box, plan.Relayed)
		l.Must(app.Traffic())
		narrowsRoutes("rove.wg", "mtu 12", s.desk, s.box)
	})

	step(l, "direct", func(*testing.T) {
		s.route(bothPorts, keepsPorts)
		narrow()
		goes(s.desk, s.box, plan.Direct)
		l.Must(app.Traffic())
	})

	step(l, "uninstall ends the relay", func(t *testing.T) {
		same(t, "processes", len(s.server.PIDs(payload.WireGuard)), 1)
		s.server.Run("rove", "uninstall", "--yes")
		same(t, "processes", len(s.server.PIDs(payload.WireGuard)), 0)
	})
}
