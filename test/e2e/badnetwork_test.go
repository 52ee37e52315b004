package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"rove/internal/base/health"
	"rove/internal/cli/doctor"
	"rove/test/lab"
	"rove/test/stage"
)

// farAgent is a server, and an agent on the other side of a router.
type farAgent struct {
	*lab.Lab
	router        *lab.Host
	server, agent *stage.Node
}

func newFarAgent(t lab.T) *farAgent {
	l := lab.New(t)
	f := &farAgent{Lab: l, router: stage.Routed(l), agent: stage.NewNode(l, "agent", "").Connect("net2", "10.2.0.20")}
	f.server = stage.NewNode(l, "server", "10.1.0.10").Start("server", "--disable", "metrics-server")
	return f
}

func (f *farAgent) deploy() *stage.App {
	f.Helper()
	f.agent.Join("agent", f.server)
	return stage.Deploy(f.server.Ready(), f.agent.Ready())
}

// onPath replaces a router's rules with one at a hook.
func onPath(router *lab.Host, hook, rule string) {
	router.Helper()
	router.Must(errorOf(router.Feed("flush ruleset\ntable inet lab { chain c { type filter hook "+hook+" priority 0; "+rule+"\n}\n}", "nft", "-f", "-")))
}

// lostLinks counts those in both nodes' logs.
func (f *farAgent) lostLinks() int {
	const log = stage.DataDir + "/logs/rove.log"
	return strings.Count(f.server.Read(log)+f.agent.Read(log), "link down")
}

// narrowsRoutes waits for each node's own measurement. Traffic does not show it: once either end has a route
// with the MTU, its pods ask for smaller segments, and TCP passes both ways.
func narrowsRoutes(device, mtu string, nodes ...*stage.Node) {
	for _, n := range nodes {
		n.Helper()
		n.Eventually("a narrow route on "+n.Name, says(mtu, outputOf(n, "ip", "route", "show", "dev", device)))
	}
}

func TestAPathThatLosesLargePackets(t *testing.T) {
	f := newFarAgent(t)
	// With these, the router sees packets as a wire carries them.
	for _, n := range []*stage.Node{f.server, f.agent} {
		n.Run("ip", "link", "set", "eth0", "gso_max_segs", "1")
	}
	f.router.Run("sh", "-ec", "ip route replace 10.1.0.0/24 dev lan mtu lock 1300; ip route replace 10.2.0.0/24 dev net2 mtu lock 1300")
	onPath(f.router, "output", "meta l4proto icmp drop")
	var app *stage.App

	step(f.Lab, "a router that drops ICMP", func(t *testing.T) {
		app = f.deploy()
		has(t, finds(f.agent, doctor.MTUBlackHole), "packets over 1300 bytes vanish on the way to server, and no ICMP says so")
	})
	step(f.Lab, "a router that sends it is no fault", func(*testing.T) {
		onPath(f.router, "output", "")
		finds(f.agent)
	})
	step(f.Lab, "a path that does not even fragment", func(t *testing.T) {
		f.router.Run("sh", "-ec", "ip route replace 10.1.0.0/24 dev lan; ip route replace 10.2.0.0/24 dev net2")
		onPath(f.router, "forward", "meta length > 1300 drop")
		stage.Moves{f.agent: "10.2.0.21"}.Running()
		app.Recover(f.server)
		narrowsRoutes("rove.vxlan", "mtu 1250", f.server, f.agent)
		has(t, finds(f.server, doctor.MTUBlackHole), "packets over 1250 bytes vanish on the way to pods on agent")
	})
}

func TestLongSlowUplink(t *testing.T) {
	f := newFarAgent(t)
	app := f.deploy()
	uploader := stage.NewNode(f.Lab, "uploader", "").Connect("net2", "10.2.0.99")
	uploader.Host.Start("probe", "serve", ":8080")
	f.server.Eventually("the uploader", func() error { return errorOf(f.server.Fetch(stage.PodURL(uploader.Address))) })
	steady, lost := stage.Steady(app.Nodes), f.lostLinks()
	f.router.Run("tc", "qdisc", "add", "dev", "lan", "root", "tbf", "rate", "1mbit", "burst", "10kb", "limit", "500kb")
	// Unlike BBR, this fills a queue.
	uploader.Run("ip", "route", "replace", "default", "via", "10.2.0.1", "congctl", "cubic")
	for range 3 {
		f.server.Host.Start("probe", "measure", stage.PodURL(uploader.Address)+"/huge")
	}
	roundTrip := func() time.Duration {
		began := time.Now()
		conn, err := f.agent.Dial(t.Context(), "tcp", f.server.Address+":6443")
		f.Must(err)
		conn.Close()
		return time.Since(began)
	}

	step(f.Lab, "the link and the Node stay up", func(t *testing.T) {
		var trips []time.Duration
		for began := time.Now(); time.Since(began) < 90*time.Second; time.Sleep(time.Second) {
			trips = append(trips, roundTrip().Round(100*time.Millisecond))
			same(t, "the Node", f.server.Kubectl("get", "node", "agent", "-o", `jsonpath={.status.conditions[?(@.type=="Ready")].status}{.spec.taints}`), "True")
		}
		t.Logf("TCP connected in %v", trips)
		same(t, "whether the round trip was 3 s or more", slices.Max(trips) >= 3*time.Second, true)
		same(t, "lost links", f.lostLinks(), lost)
		f.agent.Ready()
		same(t, "exec", f.server.Kubectl("exec", app.Pod(f.agent), "--", "/probe", "name"), "agent")
	})
	step(f.Lab, "rove starts again over it", func(t *testing.T) {
		f.agent.Stop()
		f.agent.Start()
		f.agent.Eventually("the kubelet", says("kubelet", outputOf(f.agent, "pgrep", "-l", "kubelet")))
		t.Logf("TCP connects in %s", roundTrip())
		steady()
	})
}

// follower is a kubectl that prints the probe's ticks.
type follower struct {
	*lab.Process
	name string
}

func (f *farAgent) follow() (followers []follower) {
	f.Helper()
	for _, command := range []string{"logs -f ticker", "exec ticker -- /probe tick"} {
		followers = append(followers, follower{f.server.Host.Start(strings.Fields("rove kubectl " + command)...), command})
	}
	f.flowing(followers)
	return followers
}

// flowing waits until each has printed more.
func (f *farAgent) flowing(followers []follower) {
	f.Helper()
	for _, p := range followers {
		before := strings.Count(p.Output(), "tick")
		f.Eventually(p.name, func() error {
			if p.Exited() {
				f.Fatalf("%s has ended: %s", p.name, p.Output()[max(len(p.Output())-300, 0):])
			}
			if now := strings.Count(p.Output(), "tick"); now < before+20 {
				return fmt.Errorf("%d ticks, and then %d", before, now)
			}
			return nil
		})
	}
}

func (f *farAgent) fail(followers []follower) {
	f.Helper()
	for _, p := range followers {
		status := p.Wait()
		lines := strings.Split(strings.TrimSpace(p.Output()), "\n")
		f.Logf("%s has ended with %d: %s", p.name, status, lines[len(lines)-1])
		same(f, "whether "+p.name+" has failed", status != 0, true)
	}
}

func TestLongStalls(t *testing.T) {
	f := newFarAgent(t)
	app := f.deploy()
	f.server.Kubectl("run", "ticker", "--image", stage.Image, "--overrides", `{"spec": {"nodeName": "agent"}}`, "tick")
	f.server.Kubectl("wait", "--for=condition=Ready", "--timeout=100s", "pod/ticker")
	followers := f.follow()
	for _, stall := range []time.Duration{4 * time.Second, 30 * time.Second} {
		step(f.Lab, fmt.Sprint("exec and logs outlast ", stall), func(*testing.T) {
			onPath(f.router, "forward", "drop")
			time.Sleep(stall)
			onPath(f.router, "forward", "")
			f.flowing(followers)
			f.agent.Ready()
		})
	}
	step(f.Lab, "a move ends them with an error", func(*testing.T) {
		stage.Moves{f.agent: "10.2.0.21"}.Running()
		f.fail(followers)
		app.Recover(f.server)
	})
	step(f.Lab, "so does a stop of rove", func(*testing.T) {
		followers = f.follow()
		f.agent.Stop()
		f.fail(followers)
	})
}

func TestIdleConnectionsShutNobodyOut(t *testing.T) {
	l := lab.New(t)
	server := stage.NewNode(l, "server", "10.1.0.10").Start("server", "--disable-agent", "--disable", "metrics-server").Ready()
	crowd, laptop := stage.NewNode(l, "crowd", "10.1.0.99"), stage.NewNode(l, "laptop", "10.1.0.5")
	for i := range 10 {
		crowd.Run("sh", "-ec", "ip address add $0/32 dev eth0; ip route replace 10.1.0.10 dev eth0 src $0", fmt.Sprint("10.1.0.", 100+i))
		for range 250 {
			conn, err := crowd.Dial(context.Background(), "tcp", server.Address+":6443")
			l.Must(err)
			defer conn.Close()
		}
	}
	l.Must(errorOf(stage.Write(laptop.PatientClient(server.Read(stage.Kubeconfig), "https://"+server.Address+":6443"))))
	server.Kubectl("get", "nodes")
	server.Reports(health.PortFlooded, "from 10.1.0.1")
}
