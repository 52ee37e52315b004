package e2e

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"rove/internal/cluster"
	"rove/test/chaos"
	"rove/test/lab"
	"rove/test/stage"
)

var (
	seed   = flag.Uint64("seed", 1, "what TestLongChaos draws its schedule from")
	faults = flag.Int("faults", 3, "how many faults TestLongChaos draws")
)

// firstDay is the command line that creates the cluster.
var firstDay = []string{"server", "--cluster-init", "--token", sharedSecret}

// storm is three servers and two agents on two routed LANs.
type storm struct {
	*lab.Lab
	app     *stage.App
	nodes   map[string]*stage.Node
	cluster cluster.ID
	// given holds every address that was handed out. None is handed out twice.
	given []string
}

func newStorm(t *testing.T) *storm {
	s := &storm{Lab: lab.New(t), nodes: map[string]*stage.Node{}}
	stage.Routed(s.Lab)
	var all []*stage.Node
	for i, name := range chaos.Nodes {
		n := stage.NewNode(s.Lab, name, s.fresh(1+i%2))
		stage.Moves{n: n.Address}.Running()
		if s.nodes[name], all = n, append(all, n); i == 0 {
			n.Start(firstDay...)
		} else {
			s.join(n, all[0])
		}
	}
	allReady(all[:3])
	s.app = stage.Deploy(all...)
	status, err := all[0].Status()
	s.Must(err)
	s.cluster = status.Cluster
	return s
}

func (s *storm) fresh(lan int) string {
	s.given = append(s.given, fmt.Sprintf("10.%d.0.%d", lan, 10+len(s.given)))
	return s.given[len(s.given)-1]
}

func (s *storm) join(n, through *stage.Node) {
	n.Join(map[bool]string{true: "server", false: "agent"}[chaos.IsServer(n.Name)], through)
}

func (s *storm) allTo(lan int) stage.Moves {
	moves := stage.Moves{}
	for _, n := range s.app.Nodes {
		moves[n] = s.fresh(lan)
	}
	return moves
}

func filter(n *stage.Node, table, hook, rule string) {
	n.Helper()
	n.Must(errorOf(n.Feed(fmt.Sprintf("table inet %s { chain c { type filter hook %s priority -500; %s\n}\n}", table, hook, rule), "nft", "-f", "-")))
}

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
		through := without(s.app.Nodes[:3], n)[0]
		wipe(n)
		if !chaos.IsServer(n.Name) { // a server takes its name back by itself
			through.Run("rove", "node", "remove", n.Name)
		}
		s.join(n, through)
	case chaos.WipeFirst:
		wipe(s.nodes["s1"])
		s.nodes["s1"].Start(firstDay...)
	case chaos.Revert:
		before := diskCopy(n)
		time.Sleep(f.Lasts)
		powerCycle([]*stage.Node{n}, func(int) { cloneDisk(before, n) })
	case chaos.RevertAll:
		s.revertAll()
	case chaos.ColdStart:
		s.allTo(f.LAN).SwitchedOff()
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

// revertAll copies the servers' disks, lets the cluster go on, and puts the copies back. The agents keep running.
func (s *storm) revertAll() {
	servers := s.app.Nodes[:3]
	copies := make([]*stage.Node, len(servers))
	powerCycle(servers, func(i int) { copies[i] = diskCopy(servers[i]) })
	s.Eventually("healing after the copies", s.healed)
	lost := mustWrite(servers[0])
	powerCycle(servers, func(i int) { cloneDisk(copies[i], servers[i]) })
	holds(servers[0].Ready(), "kube-root-ca.crt", lost)
}

var addressPattern = regexp.MustCompile(`10\.[12]\.0\.\d+`)

// healed returns what is still wrong. A rove that has exited fails the test at once.
func (s *storm) healed() error {
	held := map[string]bool{}
	for _, n := range s.app.Nodes {
		held[n.Address] = true
		status, err := n.Status()
		if err == nil && status.Cluster != "" && status.Cluster != s.cluster {
			s.Fatalf("%s is in the cluster %s, not %s", n.Name, status.Cluster, s.cluster)
		}
		if err != nil || !status.Ready {
			return errors.Join(fmt.Errorf("%s is not ready: %+v", n.Name, status.Conditions), err)
		}
	}
	if err := s.app.Find(); err != nil {
		return err
	}
	if err := errors.Join(s.app.Traffic(), s.app.Works(), s.app.Settled()); err != nil {
		return err
	}
	for _, n := range s.app.Nodes {
		kubelet, err := certified(n, "10250")()
		api, _ := certified(n, "6443")()
		traces := n.Run("sh", "-c", "bridge fdb show dev rove.vxlan; nft list ruleset; cat "+stage.DataDir+"/agent/node-hosts") + kubelet + api
		for _, address := range addressPattern.FindAllString(traces, -1) {
			if !held[address] {
				err = fmt.Errorf("%s still has the old address %s", n.Name, address)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// unmoved notes what no move may change. The function that it returns fails if any has.
func (s *storm) unmoved() (check func()) {
	kubeconfigs := func() map[string]string {
		texts := map[string]string{}
		for _, n := range s.app.Nodes {
			texts[n.Name] = n.Run("sh", "-c", "cat $0/*/*.kubeconfig /etc/rove/*.yaml 2>/dev/null; true", stage.DataDir)
		}
		return texts
	}
	before, members, containers := kubeconfigs(), sameMembers(s.app.Nodes[:3]), stage.Steady(s.app.Nodes, "etcd", "kube-apiserver")
	return func() {
		members()
		containers()
		if !maps.Equal(before, kubeconfigs()) {
			s.Fatalf("a move changed a kubeconfig")
		}
	}
}

func (s *storm) awaitSilence() {
	for _, n := range s.app.Nodes {
		filter(n, "beacons", "output", "udp dport 6443 counter")
	}
	counts := func() (all []string) {
		for _, n := range s.app.Nodes {
			all = append(all, n.Run("nft", "list table inet beacons"))
		}
		return all
	}
	s.Eventually("beacons to stop", func() error {
		before := counts()
		if time.Sleep(6 * time.Second); !slices.Equal(before, counts()) {
			return errors.New("some are still sent")
		}
		return nil
	})
}

func TestLongChaos(t *testing.T) {
	schedule := chaos.Draw(*seed, *faults)
	s := newStorm(t)
	s.Must(os.WriteFile(filepath.Join(lab.Bin(), fmt.Sprint("chaos-", *seed, ".txt")), []byte(strings.Join(cluster.Strings(schedule), "\n")+"\n"), 0o644))
	eras := []*witnesses{startWitnesses(s.app.Nodes, 0)}
	judge := func() { t.Logf("seed %d: %s", *seed, eras[len(eras)-1].judge()) }
	for _, f := range schedule {
		check := func() { s.app.Admin.Voters(serverNames...) }
		if f.OnlyMoves() {
			check = s.unmoved()
		}
		// Going back loses what is written meanwhile, so clients pause for it. What they wrote before has to last.
		if f.Kind == chaos.RevertAll {
			judge()
		}
		s.inflict(f)
		t.Logf("%s: healed after %.0f s", f, s.Eventually("healing after "+f.String(), s.healed).Seconds())
		check()
		if f.Kind == chaos.RevertAll {
			eras = append(eras, startWitnesses(s.app.Nodes, len(eras)))
		}
	}
	judge()
	for _, era := range eras {
		era.checkKept()
	}
	s.awaitSilence()
}

// The checks have to be able to fail: with no beacons, nodes that all move have no way to find each other.
func TestLongChaosWithoutBeacons(t *testing.T) {
	s := newStorm(t)
	for _, n := range s.app.Nodes {
		filter(n, "mute", "output", "udp dport 6443 drop")
	}
	s.inflict(chaos.Fault{Kind: chaos.MoveAll, LAN: 1, Node: "s1"})
	refused(t, errorOf(lab.Await(s.healed)), "is not ready")
	for _, n := range s.app.Nodes {
		n.Run("nft", "delete table inet mute")
	}
	s.Eventually("healing", s.healed)
}
