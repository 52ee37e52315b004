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
	"testing"
	"time"

	"rove/internal/cluster"
	"rove/internal/node/adminapi"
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

// storm is three servers and two agents, on two routed LANs and at a site behind NAT.
type storm struct {
	*lab.Lab
	app   *stage.App
	nodes map[string]*stage.Node
	// laptop is on a LAN of its own, and knows only the floating addresses.
	laptop  *stage.Node
	cluster cluster.ID
	backend cluster.Backend
	build   string
	// given counts the addresses that each LAN has handed out.
	given map[int]int
}

// floatingAddresses are the API's, on each LAN that has a server.
var floatingAddresses = []string{"10.1.0.200", "10.2.0.200"}

func newStorm(t *testing.T) *storm {
	s := &storm{Lab: lab.New(t), nodes: map[string]*stage.Node{}, backend: cluster.VXLAN, build: stage.Today, given: map[int]int{}}
	stage.Routed(s.Lab)
	inside := fmt.Sprintf("10.%d.0.1", chaos.Site)
	nat := s.Router("nat", map[string]string{"net3": "10.3.0.2/24", stage.LANOf(inside): inside + "/24"})
	nat.Run("ip", "route", "add", "default", "via", "10.3.0.1")
	nat.NAT(lab.NAT{Outside: "net3"})
	s.laptop = stage.NewNode(s.Lab, "laptop", "").Connect("net4", "10.4.0.10")
	var all []*stage.Node
	for i, name := range chaos.Nodes {
		address := s.fresh([]int{1, 2, 1, 2, chaos.Site}[i])
		n := stage.NewNode(s.Lab, name, "").Connect(stage.LANOf(address), address).OwnBinary()
		if s.nodes[name], all = n, append(all, n); i == 0 {
			s.configure(n)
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

func (s *storm) servers() []*stage.Node { return s.app.Nodes[:3] }

// fresh returns the next address of a LAN. One comes again only after 190 others, by when all nodes have long moved on.
func (s *storm) fresh(lan int) string {
	s.given[lan]++
	return fmt.Sprintf("10.%d.0.%d", lan, 10+s.given[lan]%190)
}

func (s *storm) configure(server *stage.Node) {
	server.Write("/etc/rove/config.yaml", fmt.Sprintf("floating-ip: [.200]\nflannel-backend: %s\n", s.backend))
}

func (s *storm) join(n, through *stage.Node) {
	if !chaos.IsServer(n.Name) {
		n.Join("agent", through)
		return
	}
	s.configure(n)
	n.Join("server", through)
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

var addressPattern = regexp.MustCompile(fmt.Sprintf(`10\.(1|2|%d)\.0\.\d+`, chaos.Site))

// healed returns what is still wrong. A rove that has exited fails the test at once.
func (s *storm) healed() error {
	for _, n := range s.app.Nodes {
		status, err := n.Status()
		if err == nil && status.Cluster != "" && status.Cluster != s.cluster {
			s.Fatalf("%s is in the cluster %s, not %s", n.Name, status.Cluster, s.cluster)
		}
		if err != nil || !status.Ready {
			return errors.Join(fmt.Errorf("%s is not ready: %+v", n.Name, status.Conditions), err)
		}
		if err := s.takesRightPaths(n, status); err != nil {
			return err
		}
	}
	if err := s.app.Find(); err != nil {
		return err
	}
	if err := errors.Join(s.app.Traffic(), s.app.Works(), s.app.Settled(), s.floats()); err != nil {
		return err
	}
	return s.forgetsOldAddresses()
}

// takesRightPaths checks that a node uses WireGuard just where it should.
func (s *storm) takesRightPaths(n *stage.Node, status adminapi.Status) error {
	atSite := func(n *stage.Node) bool { return strings.HasPrefix(n.Address, fmt.Sprint("10.", chaos.Site, ".")) }
	for _, peer := range status.Peers {
		want := s.backend
		if atSite(n) != atSite(s.nodes[peer.Name]) {
			want = cluster.WireGuard
		}
		if peer.Path == nil || peer.Path.Backend != want {
			return fmt.Errorf("the path from %s to %s is %v, not %s", n.Name, peer.Name, peer.Path, want)
		}
	}
	return nil
}

// floats checks that one node has the floating address of each LAN with a server, and serves the API there.
func (s *storm) floats() error {
	for _, address := range floatingAddresses {
		want := 0
		if slices.ContainsFunc(s.servers(), func(n *stage.Node) bool { return stage.LANOf(n.Address) == stage.LANOf(address) }) {
			want = 1
		}
		if got := len(holders(address, s.app.Nodes)); got != want {
			return fmt.Errorf("%d nodes have %s, not %d", got, address, want)
		}
		if want == 0 {
			continue
		}
		if _, err := stage.Write(s.laptop.Client(s.app.Admin.Read(stage.Kubeconfig), "https://"+address+":6443")); err != nil {
			return err
		}
	}
	return nil
}

func (s *storm) forgetsOldAddresses() error {
	held := slices.Clone(floatingAddresses)
	for _, n := range s.app.Nodes {
		held = append(held, n.Address)
	}
	for _, n := range s.app.Nodes {
		kubelet, err := certified(n, "10250")()
		api, _ := certified(n, "6443")()
		traces := n.Run("sh", "-c", "bridge fdb show dev rove.vxlan; nft list ruleset; cat "+stage.DataDir+"/agent/node-hosts") + kubelet + api
		for _, address := range addressPattern.FindAllString(traces, -1) {
			if !slices.Contains(held, address) {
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
	before, members, containers := kubeconfigs(), sameMembers(s.servers()), stage.Steady(s.app.Nodes, "etcd", "kube-apiserver")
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
		// The holder of a floating address never stops its broadcasts. Beacons go to peers' addresses too.
		filter(n, "beacons", "output", "udp dport 6443 ip daddr & 0.0.0.255 != 0.0.0.255 counter")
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
	eras := []*witnesses{s.startWitnesses(0)}
	judge := func() { t.Logf("seed %d: %s", *seed, eras[len(eras)-1].judge()) }
	for i, f := range schedule {
		check := func() { s.app.Admin.Voters(serverNames...) }
		if f.OnlyMoves() {
			check = s.unmoved()
		}
		// Going back loses what is written meanwhile, so clients pause for it. What they wrote before has to last.
		if f.Kind == chaos.RevertAll {
			judge()
		}
		judgePods := s.watchPods(f)
		s.inflict(f)
		healing := s.Eventually("healing after "+f.String(), s.healed)
		t.Logf("%d, %s: healed after %.1f s; %s", i+1, f, healing.Seconds(), judgePods())
		check()
		if f.Kind == chaos.RevertAll {
			eras = append(eras, s.startWitnesses(len(eras)))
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
