package e2e

import (
	"fmt"
	"regexp"
	"strconv"
	"testing"
	"time"

	"rove/internal/host/payload"
	"rove/internal/mesh/wireguard/plan"
	"rove/test/lab"
	"rove/test/stage"
)

var (
	residentKiB = regexp.MustCompile(`VmRSS:\s+(\d+) kB`)
	peakKiB     = regexp.MustCompile(`VmHWM:\s+(\d+) kB`)
)

// tunnelMiB returns the most that any of the nodes' WireGuard processes has of a size. It counts the program's own pages in full.
func tunnelMiB(size *regexp.Regexp, nodes ...*stage.Node) (most float64) {
	for _, n := range nodes {
		kib, err := strconv.Atoi(size.FindStringSubmatch(n.Read(fmt.Sprintf("/proc/%d/status", n.PIDs(payload.WireGuard)[0])))[1])
		n.Must(err)
		most = max(most, float64(kib)/1024)
	}
	return most
}

// load notes the speed of one TCP connection between the agents' pods, and the processor time of all three machines.
func (f figures) load(name string, s *sites) {
	const length = 5 * time.Second
	used := func() time.Duration { return s.server.CPU() + s.desk.CPU() + s.box.CPU() }
	s.Reach(s.desk, s.box)
	before, began := used(), time.Now()
	bytes := float64(s.Throughput(s.desk, s.box, length))
	f.note(name+"-Mbit/s", bytes*8/1e6/time.Since(began).Seconds())
	f.note(name+"-CPU-s/GB", (used()-before).Seconds()/(bytes/1e9))
}

// allAtHome puts the three machines on one LAN.
func allAtHome(l *lab.Lab) *sites {
	s := newSites(l)
	s.desk.MoveTo("home", "192.168.1.20")
	s.box.MoveTo("home", "192.168.1.30")
	return s
}

// startAtHome starts them with nothing that would use the processor.
func (s *sites) startAtHome(args ...string) {
	s.server.Start(append([]string{"server", "--disable", "metrics-server,traefik"}, args...)...)
	s.desk.Join("agent", s.server, args...)
	s.box.Join("agent", s.server, args...)
}

// loadAndEnd measures a cluster, and switches it off.
func (f figures) loadAndEnd(name string, s *sites) {
	for range 3 {
		f.load(name, s)
	}
	for _, n := range s.Nodes {
		n.Crash()
	}
}

// One cluster runs at a time. VXLAN and Tailscale have a LAN, and WireGuard crosses two NATs.
func BenchmarkThroughput(b *testing.B) {
	f := figures{}
	plain := allAtHome(lab.New(b))
	plain.startAtHome()
	plain.App = stage.Deploy(plain.server.Ready(), plain.desk.Ready(), plain.box.Ready())
	f.loadAndEnd("vxlan", plain)

	l := lab.New(b)
	vpn := allAtHome(l)
	tailnet := stage.NewTailnet(l, "home", "192.168.1.2")
	for _, n := range []*stage.Node{vpn.server, vpn.desk, vpn.box} {
		n.Tailscaled()
	}
	vpn.startAtHome("--vpn-auth", tailnet.Auth(stage.JoinKey))
	vpn.App = stage.Deploy(vpn.server.OnVPN().Ready(), vpn.desk.OnVPN().Ready(), vpn.box.OnVPN().Ready())
	l.Eventually("Tailscale's direct path", says("via 192.168.1.30", outputOf(vpn.desk, "tailscale", "ping", "-c", "1", vpn.box.Address)))
	f.loadAndEnd("tailscale", vpn)

	s := newSites(lab.New(b)).start("--disable", "metrics-server,traefik")
	f.note("idle-MiB", tunnelMiB(residentKiB, s.Nodes...))
	for b.Loop() {
		s.route(bothPorts, keepsPorts)
		goes(s.desk, s.box, plan.Direct)
		f.load("direct", s)
		s.route(bothPorts, randomPorts)
		goes(s.desk, s.box, plan.Relayed)
		goes(s.server, s.desk, plan.Direct)
		goes(s.server, s.box, plan.Direct)
		f.load("relayed", s)
		s.route(bothPorts, noUDP)
		goes(s.server, s.desk, plan.TCP)
		goes(s.server, s.box, plan.TCP)
		f.load("tcp", s)
	}
	f.note("peak-MiB", tunnelMiB(peakKiB, s.Nodes...))
	time.Sleep(20 * time.Second)
	f.note("idle-again-MiB", tunnelMiB(residentKiB, s.Nodes...))
	f.note("direct/tailscale", f.median("direct-Mbit/s")/f.median("tailscale-Mbit/s"))
	f.report(b)
}

func BenchmarkPathChanges(b *testing.B) {
	for name, args := range map[string][]string{"default": nil, "wireguard-native": native} {
		b.Run(name, func(b *testing.B) {
			f := figures{}
			s := newSites(lab.New(b)).start(args...)
			for b.Loop() {
				rest()
				s.box.MoveTo("home", "192.168.1.30")
				f.add("home", s.Reach(s.box, s.server))
				rest()
				s.box.MoveTo("mobile", "192.168.8.30")
				f.add("away", s.Reach(s.box, s.server))
				goes(s.desk, s.box, plan.Direct)
				s.Reach(s.desk, s.box)
				s.office.Run("nft", "insert", "rule", "ip", "nat", "through", "ip", "saddr", "203.0.113.3", "drop")
				f.add("dead-direct", s.Reach(s.desk, s.box))
				s.office.NAT(keepsPorts)
			}
			f.report(b)
		})
	}
}
