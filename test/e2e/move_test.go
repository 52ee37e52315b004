package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"rove/internal/base/health"
	"rove/internal/node/adminapi"
	"rove/test/lab"
	"rove/test/stage"
)

func TestMoves(t *testing.T) {
	l := lab.New(t)
	stage.Routed(l)
	server, agent := pair(l)
	app := stage.Deploy(server, agent)
	steady := stage.Steady(app.Nodes, "etcd", "kube-apiserver")
	for _, c := range []struct {
		name string
		stage.Moves
	}{
		{"the agent, on its LAN", stage.Moves{agent: "10.1.0.21"}},
		{"the server, on its LAN", stage.Moves{server: "10.1.0.11"}},
		{"the two swap", stage.Moves{server: "10.1.0.21", agent: "10.1.0.11"}},
		{"the agent, to another subnet", stage.Moves{agent: "10.2.0.20"}},
		{"the server, to another subnet", stage.Moves{server: "10.3.0.10"}},
		{"both, to one other subnet", stage.Moves{server: "10.4.0.10", agent: "10.4.0.20"}},
	} {
		step(l, c.name, func(t *testing.T) {
			c.Running()
			t.Logf("%+v", app.Recover(server))
			steady()
		})
	}

	step(l, "Events, logs and certificates follow", func(t *testing.T) {
		has(t, server.Kubectl("get", "events", "--field-selector", "reason=Moved"), "Node agent moved from 10.1.0.20 to 10.1.0.21")
		has(t, agent.Read(stage.DataDir+"/logs/rove.log"), "msg=moved from=10.1.0.20 to=10.1.0.21")
		server.Eventually("the API's certificate", says(server.Address, certified(server, "6443")))
		agent.Eventually("the kubelet's certificate", says(agent.Address, certified(agent, "10250")))
	})

	step(l, "hints", func(t *testing.T) {
		// With nothing left to follow, a hint on either side is enough.
		for _, c := range []struct {
			stage.Moves
			told, of *stage.Node
		}{
			{stage.Moves{server: "10.5.0.10", agent: "10.6.0.20"}, agent, server},
			{stage.Moves{server: "10.7.0.10", agent: "10.8.0.20"}, server, agent},
		} {
			c.Running()
			agent.Reports(health.NoServer, "rove peer hint")
			server.Reports(health.PeerLost, "rove peer hint")
			has(t, c.told.Run("rove", "peer", "hint", c.of.Address), "Found "+c.of.Name)
			app.Recover()
			steady()
		}
	})

	step(l, "while switched off", func(*testing.T) {
		for _, m := range []stage.Moves{{agent: "10.7.0.20"}, {server: "10.9.0.10"}, {server: "10.1.0.12", agent: "10.1.0.22"}} {
			m.SwitchedOff()
			app.Await()
			app.Recover()
		}
	})
}

// takeLease starts a DHCP client, and waits until the node has the address that it is expected to.
func takeLease(n *stage.Node) *lab.Process {
	n.Write("/etc/lease.sh", `#!/bin/sh
case $1 in
deconfig) ip -4 address flush dev $interface ;;
bound) ip address add $ip/$mask dev $interface && ip route replace default via $router ;;
esac`)
	n.Run("chmod", "+x", "/etc/lease.sh")
	client := n.Host.Start("busybox", "udhcpc", "-f", "-i", "eth0", "-x", "hostname:"+n.Name, "-s", "/etc/lease.sh", "-T", "1", "-A", "1")
	n.Eventually("a lease", says(n.Address, outputOf(n, "ip", "-4", "address")))
	return client
}

func TestDHCP(t *testing.T) {
	l := lab.New(t)
	router := stage.Routed(l)
	server, agent := stage.NewNode(l, "server", ""), stage.NewNode(l, "agent", "")
	lease := func(m stage.Moves) (dnsmasq *lab.Process) {
		args := []string{"--port=0", "--interface=lan", "--dhcp-range=10.1.0.0,static,255.255.255.0,2m", "--dhcp-authoritative", "--leasefile-ro"}
		for n, address := range m {
			n.Address, args = address, append(args, "--dhcp-host="+n.Name+","+address)
		}
		return startDNS(router, args...)
	}
	dnsmasq := lease(stage.Moves{server: "10.1.0.10", agent: "10.1.0.20"})
	clients := map[*stage.Node]*lab.Process{}
	for _, n := range []*stage.Node{server, agent} {
		n.Plug("eth0", "lan", "")
		clients[n] = takeLease(n)
	}
	app := stage.Deploy(server.Start("server").Ready(), agent.Join("agent", server).Ready())
	steady := stage.Steady(app.Nodes, "etcd", "kube-apiserver")

	// The DHCP server forgets its leases, and refuses each renewal.
	dnsmasq.End(syscall.SIGTERM)
	dnsmasq = lease(stage.Moves{server: "10.1.0.110", agent: "10.1.0.120"})
	l.Eventually("dnsmasq", says("static leases only", printed(dnsmasq)))
	for n, client := range clients {
		n.Signal(client.PID(), syscall.SIGUSR1)
	}
	app.Recover()
	has(t, dnsmasq.Output(), "DHCPNAK")
	steady()
}

func TestLongNoiseAndFlapping(t *testing.T) {
	l := lab.New(t)
	server, agent := pair(l)
	app := stage.Deploy(server, agent)

	step(l, "other addresses come and go", func(*testing.T) {
		steady := stage.Steady(app.Nodes, children...)
		for _, command := range []string{
			"address add 10.1.0.99/24 dev eth0", "address add 172.30.0.5/16 dev eth0", "link add docker0 up type bridge", "address add 172.17.0.1/16 dev docker0",
			"link add br7 up type bridge", "address add 10.0.0.1/24 dev br7",
			"address del 10.1.0.99/24 dev eth0", "address del 172.30.0.5/16 dev eth0", "link del docker0", "link del br7",
		} {
			for i, n := range app.Nodes {
				n.Run(append([]string{"ip"}, strings.Fields(strings.ReplaceAll(command, ".99/", fmt.Sprintf(".9%d/", i)))...)...)
			}
			time.Sleep(500 * time.Millisecond) // twice what a move takes to be believed
		}
		app.Recover()
		steady()
	})

	steady := stage.Steady(app.Nodes, "etcd", "kube-apiserver")

	step(l, "the address flaps", func(t *testing.T) {
		const flaps = 9
		for i := range flaps {
			agent.Move([]string{"10.1.0.21", "10.1.0.20"}[i%2])
			time.Sleep(2 * time.Second)
		}
		app.Recover()
		steady()
		if acted := strings.Count(agent.Read(stage.DataDir+"/logs/rove.log"), "msg=moved"); acted > flaps/2 {
			t.Fatalf("rove acted on %d of %d flaps", acted, flaps)
		}
	})

	step(l, "a fixed address goes and returns", func(*testing.T) {
		agent.Stop()
		agent.Start(append(agent.Args, "--node-ip", "10.1.0.21")...).Ready()
		agent.Renumber("eth0", "10.1.0.77/24", "")
		agent.Reports(health.NoAddress, "waiting for the address 10.1.0.21")
		agent.Until("to link from the other address", func(s adminapi.Status) bool { return s.Peers[0].State == adminapi.Linked })
		agent.Must(app.Shown())
		agent.Move("10.1.0.21")
		agent.Ready()
		app.Recover()
		steady()
	})
}
