package e2e

import (
	"errors"
	"os"
	"strings"
	"syscall"
	"time"

	"rove/internal/cluster"
	"rove/test/chaos"
	"rove/test/stage"
)

// inflict returns once the fault's cause is over.
func (s *storm) inflict(f chaos.Fault) {
	n, other := s.nodes[f.Node], s.nodes[f.Other]
	switch home := n.Address; f.Kind {
	case chaos.Move:
		stage.Moves{n: s.fresh(f.LAN)}.Running()
	case chaos.Swap:
		stage.Moves{n: other.Address, other: home}.Running()
	case chaos.MoveAll:
		s.allTo(f.LAN).Running()
	case chaos.Flap:
		for away := s.fresh(f.LAN); f.Lasts > 0; f.Lasts -= time.Second {
			for _, address := range []string{away, home} {
				stage.Moves{n: address}.Running()
				time.Sleep(400 * time.Millisecond)
			}
		}
	case chaos.KillChild:
		commandLine(n, f.Child)
		n.Signal(n.PIDs(f.Child)[0], syscall.SIGKILL)
	case chaos.KillRove:
		n.Process.End(syscall.SIGKILL)
		time.Sleep(f.Lasts)
		n.Start()
	case chaos.Crash:
		n.Crash()
		time.Sleep(f.Lasts)
		stage.Moves{n: home}.SwitchedOff()
	case chaos.Freeze:
		n.Freeze()
		time.Sleep(f.Lasts)
		n.Thaw()
	case chaos.Partition, chaos.Deafen:
		if filter(n, "partition", "prerouting", `iifname "eth0" drop`); f.Kind == chaos.Partition {
			n.Patch("eth0", "")
		}
		time.Sleep(f.Lasts)
		n.Patch("eth0", stage.LANOf(home))
		n.Run("nft", "delete table inet partition")
	case chaos.Wipe:
		through := without(s.servers(), n)[0]
		wipe(n)
		if !chaos.IsServer(n.Name) { // a server takes its name back by itself
			through.Run("rove", "node", "remove", n.Name)
		}
		s.join(n, through)
	case chaos.WipeFirst:
		wipe(n)
		s.configure(n)
		n.Start(firstDay...)
	case chaos.Revert:
		before := diskCopy(n)
		time.Sleep(f.Lasts)
		powerCycle([]*stage.Node{n}, func(int) { putBack(before, n) })
	case chaos.RevertAll:
		s.revertAll()
	case chaos.ColdStart:
		s.allTo(f.LAN).SwitchedOff()
	case chaos.Leave:
		stage.Moves{n: s.fresh(chaos.Site)}.Running()
	case chaos.ChangeBackend:
		s.changeBackend()
	case chaos.Slow:
		s.congest(n, other, 2*f.Lasts)
	case chaos.Flush:
		n.Run("nft", "flush", "ruleset")
	case chaos.Upgrade:
		s.upgrade(func() {
			time.Sleep(5 * f.Lasts)
			stage.Moves{n: s.fresh(f.LAN)}.Running()
		})
	}
}

// changeBackend does as the manual says: it restarts each server with the new setting.
func (s *storm) changeBackend() {
	s.backend = map[cluster.Backend]cluster.Backend{cluster.VXLAN: cluster.WireGuard, cluster.WireGuard: cluster.VXLAN}[s.backend]
	for _, n := range s.servers() {
		s.configure(n)
		n.Stop()
		n.Start().Ready()
	}
}

// congest has another node download from a node whose uplink then holds three seconds of traffic.
func (s *storm) congest(n, downloader *stage.Node, lasts time.Duration) {
	n.Run("tc", "qdisc", "add", "dev", "eth0", "root", "tbf", "rate", "1mbit", "burst", "10kb", "limit", "375kb")
	download := downloader.Host.Start("probe", "measure", s.app.URLs(n)[0]+"/huge")
	time.Sleep(lasts)
	n.Run("tc", "qdisc", "delete", "dev", "eth0", "root")
	download.Wait()
}

// upgrade returns once every node runs the other build.
func (s *storm) upgrade(meanwhile func()) {
	s.build = map[string]string{stage.Today: stage.Next, stage.Next: stage.Today}[s.build]
	file := "/run/lab/bin/" + s.build
	command := s.app.Admin.Host.Start("rove", "upgrade", file)
	meanwhile()
	for done := range len(s.app.Nodes) {
		s.Eventually("the next node's upgrade", func() error {
			if output := command.Output(); strings.Count(output, ": upgraded") <= done {
				return errors.New(output)
			}
			return nil
		})
	}
	same(s.Lab, "the upgrade's exit status", command.Wait(), 0)
	for _, n := range s.app.Nodes {
		n.Run("cmp", file, "/usr/local/bin/rove")
	}
}

// wipe leaves a node switched on, with nothing but its images.
func wipe(n *stage.Node) {
	n.Crash()
	n.Boot()
	n.Run("sh", "-c", "cd $0 && mv agent/images /var/tmp && rm -r * /var/lib/kubelet /etc/rove /etc/cni && mkdir agent && mv /var/tmp/images agent", stage.DataDir)
	n.Connect(stage.LANOf(n.Address), n.Address)
}

// powerCycle cuts the nodes' power, and does something to each one's disk before rove starts there again.
func powerCycle(nodes []*stage.Node, meanwhile func(i int)) {
	for _, n := range nodes {
		n.Crash()
	}
	for i, n := range nodes {
		n.Boot()
		meanwhile(i)
	}
	for _, n := range nodes {
		n.Connect(stage.LANOf(n.Address), n.Address).Start()
	}
}

// putBack uses the copy up, since a long run's copies would fill the machine's disk.
func putBack(backup, n *stage.Node) {
	cloneDisk(backup, n)
	n.Must(os.RemoveAll(backup.Disk(stage.DataDir)))
}

// revertAll copies the servers' disks, lets the cluster go on, and puts the copies back. The agents keep running.
func (s *storm) revertAll() {
	servers := s.servers()
	copies := make([]*stage.Node, len(servers))
	powerCycle(servers, func(i int) { copies[i] = diskCopy(servers[i]) })
	s.Eventually("healing after the copies", s.healed)
	lost := mustWrite(servers[0])
	powerCycle(servers, func(i int) { putBack(copies[i], servers[i]) })
	holds(servers[0].Ready(), "kube-root-ca.crt", lost)
}
