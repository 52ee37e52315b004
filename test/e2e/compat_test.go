package e2e

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"rove/internal/node/adminapi"
	"rove/test/compat"
	"rove/test/lab"
	"rove/test/stage"
)

var record = flag.String("record", "", "record the commands of this release in test/compat, instead of checking today's")

func forEachRelease(t *testing.T, test func(l *lab.Lab, release string)) {
	t.Helper()
	for _, release := range compat.Releases() {
		t.Run(release, func(t *testing.T) { test(lab.New(t), release) })
	}
}

// settledServer returns a server with one agent, once nothing is wrong with it.
func settledServer(l *lab.Lab, build string) *stage.Node {
	server := stage.NewNode(l, "server", "10.1.0.10").Use(build)
	server.Plug("docker0", "containers", "172.17.0.1/16") // for the doctor to pass over
	server.Start("server").Ready()
	stage.NewNode(l, "agent", "10.1.0.20").Use(build).Join("agent", server).Ready()
	finds(server)
	return server
}

func recordCommands(l *lab.Lab, release string) {
	save := func(recording string, calls []compat.Call) {
		l.Must(os.WriteFile(filepath.Join(lab.Bin(), "../test/compat", compat.Path(release, recording)), compat.Format(calls), 0o644))
	}

	step(l, "with no node", func(*testing.T) {
		reference, err := os.ReadFile(filepath.Join(lab.Bin(), "release", release, "docs/reference.md"))
		l.Must(err)
		calls, err := compat.RecordOffline(stage.NewNode(l, "idle", "").Use(stage.Released(release)).Try, string(reference))
		l.Must(err)
		save(compat.Offline, calls)
	})

	step(l, "on a server", func(*testing.T) {
		calls, err := compat.RecordLive(settledServer(l, stage.Released(release)).Try)
		l.Must(err)
		save(compat.Live, calls)
	})
}

func replay(t *testing.T, release, recording string, n *stage.Node) {
	calls, err := compat.Load(release, recording)
	n.Must(err)
	for _, recorded := range calls {
		if err := recorded.Keeps(compat.Runner(n.Try).Call(recorded.Line)); err != nil {
			t.Error(err)
		}
	}
	t.Logf("%d calls", len(calls))
}

func TestCompatCommands(t *testing.T) {
	if *record != "" {
		recordCommands(lab.New(t), *record)
		return
	}
	forEachRelease(t, func(l *lab.Lab, release string) {
		step(l, "with no node", func(t *testing.T) { replay(t, release, compat.Offline, stage.NewNode(l, "idle", "")) })
		step(l, "on a server", func(t *testing.T) { replay(t, release, compat.Live, settledServer(l, stage.Today)) })
	})
}

// runDNS waits until each of the nodes runs this many copies of CoreDNS.
func runDNS(nodes []*stage.Node, want int) {
	for _, n := range nodes {
		n.Eventually(fmt.Sprint(n.Name, " to run ", want, " CoreDNS"), func() error {
			if pids := n.PIDs("coredns"); len(pids) != want {
				return fmt.Errorf("it runs %v", pids)
			}
			return nil
		})
	}
}

// removeThrough removes a node by a command on a server, and waits until it and all the others know.
func removeThrough(server, removed *stage.Node, others []*stage.Node) {
	lists := func(s adminapi.Status) bool {
		return slices.ContainsFunc(s.Peers, func(p adminapi.Peer) bool { return p.Name == removed.Name })
	}
	for _, n := range others {
		n.Until("to know "+removed.Name, lists)
	}
	server.Run("rove", "node", "remove", removed.Name)
	removed.Fails(1, "was removed from the cluster")
	for _, n := range others {
		n.Until("to drop "+removed.Name, func(s adminapi.Status) bool { return s.Ready && !lists(s) })
	}
}

// joinByPrintedCommand runs on a node the command that "rove token create" prints on a server.
func joinByPrintedCommand(n, server *stage.Node) {
	n.Start(strings.Fields(server.Run("rove", "token", "create"))[1:]...).Ready()
}

func TestCompatUpgrade(t *testing.T) { forEachRelease(t, upgradeFrom) }

func upgradeFrom(l *lab.Lab, release string) {
	old := stage.Released(release)
	servers := newServers(l)
	s1, s2, s3 := servers[0].Use(old), servers[1].Use(old), servers[2].Use(old)
	s1.Start("server")
	s2.Join("server", s1)
	s3.Join("server", s1)
	allReady(servers)
	agent := stage.NewNode(l, "agent", "10.1.0.20").Use(old).Join("agent", s1).Ready()
	app := stage.Deploy(s1, s2, s3, agent)
	for _, n := range app.Nodes {
		n.Until("to run the release", func(s adminapi.Status) bool { return s.Version == release })
	}
	containers := stage.Steady(app.Nodes)
	members := sameMembers(servers)
	verify := stage.KeepWriting(servers...)
	upgradeEach := func(nodes ...*stage.Node) {
		for _, n := range nodes {
			if upgrade(app, servers, n, stage.Today) == release {
				l.Fatalf("%s still runs %s", n.Name, release)
			}
			app.Await()
			containers()
		}
	}

	step(l, "two servers are upgraded", func(*testing.T) { upgradeEach(s1, s2) })

	step(l, "every node moves", func(t *testing.T) {
		controlPlane := stage.Steady(servers, "etcd", "kube-apiserver")
		stage.Moves{s1: "10.2.0.11", s2: "10.2.0.12", s3: "10.2.0.13", agent: "10.2.0.20"}.Running()
		t.Logf("%+v", app.Recover(servers...))
		members()
		controlPlane()
		containers()
	})

	newAgent := stage.NewNode(l, "new-agent", "").Connect("net2", "10.2.0.21")
	oldAgent := stage.NewNode(l, "old-agent", "").Connect("net2", "10.2.0.22").Use(old)
	all := append(slices.Clone(app.Nodes), newAgent, oldAgent)

	step(l, "a new agent joins with a released server's token", func(*testing.T) { joinByPrintedCommand(newAgent, s3) })
	step(l, "a released agent joins an upgraded server", func(*testing.T) { joinByPrintedCommand(oldAgent, s1) })
	step(l, "pods on both reach all others", func(*testing.T) { stage.Deploy(all...) })

	step(l, "an upgraded server disables an add-on", func(*testing.T) {
		runDNS(all, 1)
		s2.Stop()
		s2.Start("server", "--disable", "coredns").Ready()
		runDNS(all, 0)
	})

	step(l, "a released server enables it", func(*testing.T) {
		s3.Stop()
		s3.Start("server", "--disable", "none").Ready()
		runDNS(all, 1)
		app.Await()
	})

	step(l, "an upgraded server removes a released agent", func(*testing.T) { removeThrough(s1, oldAgent, without(all, oldAgent)) })

	step(l, "a released server removes a new agent", func(*testing.T) {
		// Another new agent joins first, so that one of each kind hears of the removal.
		witness := stage.NewNode(l, "witness", "").Connect("net2", "10.2.0.23")
		joinByPrintedCommand(witness, s1)
		removeThrough(s3, newAgent, append(slices.Clone(app.Nodes), witness))
	})

	step(l, "the rest are upgraded", func(t *testing.T) {
		upgradeEach(s3, agent)
		members()
		for _, s := range servers {
			has(t, s.Run("rove", "snapshot", "list"), "before-upgrade-"+s.Name)
		}
		t.Logf("%d acknowledged writes are all there", verify(s1))
	})

	step(l, "nothing new is exposed until it is asked for", func(*testing.T) {
		neighbour := stage.NewNode(l, "neighbour", "").Connect("second", "10.3.0.99")
		agent.Plug("eth1", "second", "10.3.0.20/24")
		s1.Kubectl("label", "pod", app.Pod(agent), "on=agent")
		s1.Apply(balancerYAML("shop", 80, "selector: {'on': agent},"))
		s1.Eventually("the Node's address", says("agent", fetch(s1, "http://"+agent.Address)))
		unanswered(neighbour, "http://10.3.0.20")
		unanswered(agent, "http://127.0.0.1")
		s1.Stop()
		s1.Start("server", "--service-addresses", "all").Ready()
		neighbour.Eventually("the second interface", says("agent", fetch(neighbour, "http://10.3.0.20")))
		agent.Eventually("loopback", says("agent", fetch(agent, "http://127.0.0.1")))
	})
}
