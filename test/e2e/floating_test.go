package e2e

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"rove/internal/base/health"
	"rove/internal/node/adminapi"
	"rove/test/lab"
	"rove/test/stage"
)

// holders returns the running nodes that have an address.
func holders(address string, nodes []*stage.Node) (found []*stage.Node) {
	for _, n := range nodes {
		if listing, _ := n.Try("ip", "-o", "address"); strings.Contains(listing, " "+address+"/") {
			found = append(found, n)
		}
	}
	return found
}

// oneHolder waits until exactly one of the nodes has an address.
func oneHolder(address string, nodes []*stage.Node) (holder *stage.Node, took time.Duration) {
	nodes[0].Helper()
	took = nodes[0].Eventually("one holder of "+address, func() error {
		found := holders(address, nodes)
		if len(found) != 1 {
			return fmt.Errorf("%d have it", len(found))
		}
		holder = found[0]
		return nil
	})
	return holder, took
}

// reaches returns a check that a client's packets for an address go to one of the nodes, and that its port takes a call.
func reaches(client *stage.Node, address string, nodes []*stage.Node) func() error {
	var macs []string
	for _, n := range nodes {
		macs = append(macs, n.Run("cat", "/sys/class/net/eth0/address"))
	}
	return func() error {
		ctx, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
		defer cancel()
		conn, err := client.Dial(ctx, "tcp", net.JoinHostPort(address, "6443"))
		if err != nil {
			return err
		}
		conn.Close()
		entry, err := client.Try("ip", "neighbour", "show", address)
		if !slices.ContainsFunc(macs, func(mac string) bool { return strings.Contains(entry, mac) }) {
			return fmt.Errorf("the client has %q: %w", entry, err)
		}
		return nil
	}
}

func TestLongFloatingAddress(t *testing.T) {
	l := lab.New(t)
	stage.Routed(l)
	servers := newServers(l)
	laptop, squatter := stage.NewNode(l, "laptop", "10.1.0.99"), stage.NewNode(l, "squatter", "10.1.0.200")
	const sixth = "fd01::200"
	for i, n := range append(slices.Clone(servers), laptop) {
		n.Run("ip", "address", "add", fmt.Sprintf("fd01::%d/64", i+11), "dev", "eth0", "nodad")
	}
	servers[0].Write("/etc/rove/config.yaml", "floating-ip: [.200, '::200']\n")
	light := []string{"--disable-agent", "--disable-scheduler"}
	servers[0].Start(append([]string{"server", "--disable", "metrics-server"}, light...)...)
	servers[1].Join("server", servers[0], light...)
	servers[2].Join("server", servers[0], light...)
	allReady(servers)
	servers[0].Voters("s1", "s2", "s3")
	address := "10.1.0.200"
	kubeconfig := servers[0].Read(stage.Kubeconfig)
	api := func(address string) func() error {
		return stage.Writes(laptop.Client(kubeconfig, "https://"+net.JoinHostPort(address, "6443")))
	}

	step(l, "another machine has it", func(t *testing.T) {
		servers[1].Reports(health.FloatingIP, "another machine, "+squatter.Run("cat", "/sys/class/net/eth0/address"))
		same(t, "its holders", len(holders(address, servers)), 0)
		squatter.Crash()
		for _, address := range []string{address, sixth} {
			oneHolder(address, servers)
			laptop.Eventually("the API at "+address, api(address))
			servers[0].Eventually("status", says(address+", held by s", outputOf(servers[0], "rove", "status")))
		}
	})

	fault := func(name string, do, undo func(holder *stage.Node)) {
		step(l, "the holder "+name, func(t *testing.T) {
			holder, _ := oneHolder(address, servers)
			laptop.Eventually("the holder", reaches(laptop, address, []*stage.Node{holder}))
			others := without(servers, holder)
			another := reaches(laptop, address, others)
			began := time.Now()
			do(holder)
			laptop.Eventually("another server", another)
			t.Logf("another answers after %s", time.Since(began).Round(10*time.Millisecond))
			laptop.Eventually("the API", api(address))
			laptop.Eventually("another server over IPv6", reaches(laptop, sixth, servers))
			undo(holder)
			_, took := oneHolder(address, servers)
			t.Logf("there is one holder %s after the fault has ended", took.Round(10*time.Millisecond))
			allReady(servers)
			holder, _ = oneHolder(address, servers)
			laptop.Eventually("the holder", reaches(laptop, address, []*stage.Node{holder}))
		})
	}
	fault("is killed", func(n *stage.Node) { n.Process.End(syscall.SIGKILL) }, func(n *stage.Node) { n.Start() })
	fault("is stopped", func(n *stage.Node) { n.Signal(n.Process.PID(), syscall.SIGTERM) }, func(n *stage.Node) {
		n.Process.Wait()
		n.Start()
	})
	fault("is frozen", (*stage.Node).Freeze, func(n *stage.Node) {
		oneHolder(address, servers) // the kernel has taken it from the frozen one
		n.Thaw()
	})
	fault("is cut off", func(n *stage.Node) { n.Patch("eth0", "") }, func(n *stage.Node) {
		same(l, "the holders during a partition", len(holders(address, servers)), 2)
		n.Patch("eth0", "lan")
	})
	fault("loses its API server", func(n *stage.Node) { n.Signal(n.PIDs("kube-apiserver")[0], syscall.SIGKILL) }, func(*stage.Node) {})

	step(l, "quorum is lost", func(t *testing.T) {
		holder, _ := oneHolder(address, servers)
		stays := reaches(laptop, address, []*stage.Node{holder})
		for _, n := range without(servers, holder) {
			n.Freeze()
		}
		holder.Until("to lose its API", func(s adminapi.Status) bool {
			return !s.Ready && s.Datastore != nil && !s.Datastore.Quorum
		})
		for range 20 {
			same(t, "the holders", len(holders(address, []*stage.Node{holder})), 1)
			time.Sleep(200 * time.Millisecond)
		}
		laptop.Eventually("the same holder", stays)
		for _, n := range servers {
			n.Thaw()
		}
		allReady(servers)
	})

	step(l, "the holder has a second interface on the LAN", func(t *testing.T) {
		holder, _ := oneHolder(address, servers)
		holder.Plug("eth1", "lan", "10.1.0.50/24")
		for range 60 { // through the holder's next look for another machine with the address
			same(t, "the holders", len(holders(address, []*stage.Node{holder})), 1)
			time.Sleep(200 * time.Millisecond)
		}
		holder.Run("ip", "link", "delete", "eth1")
	})

	step(l, "a new subnet", func(t *testing.T) {
		stage.Moves{servers[0]: "10.2.0.11", servers[1]: "10.2.0.12", servers[2]: "10.2.0.13", laptop: "10.2.0.99"}.Running()
		t.Logf("the API answers at the new address after %s", laptop.Eventually("the API", api("10.2.0.200")))
		same(t, "the old address's holders", len(holders(address, servers)), 0)
		for _, n := range servers {
			n.Until("to choose its own address", func(s adminapi.Status) bool { return s.Address.Addr.String() == n.Address })
		}
	})
}
