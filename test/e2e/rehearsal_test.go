package e2e

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"rove/internal/base/clock"
	"rove/internal/base/health"
	"rove/internal/node/adminapi"
	"rove/test/lab"
	"rove/test/stage"
)

func follows(agent, server *stage.Node) {
	agent.Helper()
	agent.Until("to follow "+server.Name, func(s adminapi.Status) bool {
		return len(s.Peers) == 1 && s.Peers[0].Name == server.Name && s.Peers[0].State == adminapi.Linked
	})
}

// setAsideIn returns the folder that a command has named.
func setAsideIn(t *testing.T, output string) string {
	t.Helper()
	has(t, output, "/server-until-")
	return regexp.MustCompile(`/\S+/server-until-[\d-]+`).FindString(output)
}

func TestLongRehearsalAndTakeover(t *testing.T) {
	l := lab.New(t)
	live, spare := stage.NewNode(l, "live", "10.1.0.10"), stage.NewNode(l, "spare", "10.1.0.30")
	live.Run("sh", "-c", `mkdir -p "$0" && mount -t tmpfs -o mode=700 none "$0"`, stage.DataDir+"/server/etcd")
	agent := stage.NewNode(l, "agent", "10.1.0.20").Join("agent", live.Start("server"))
	live.Ready().Kubectl("create", "secret", "generic", "kept", "--from-literal", "a=b")
	live.Kubectl("label", "node", "live", "mine=yes")
	var joinToken adminapi.NewToken
	l.Must(json.Unmarshal([]byte(live.Run("rove", "token", "create", "-o", "json")), &joinToken))
	follows(agent, live)
	live.Run("rove", "snapshot", "save", "--output", snapshotFile)
	live.Kubectl("create", "configmap", "later")
	spare.Write(snapshotFile, live.Read(snapshotFile))
	oldToken := live.Token()

	step(l, "a restore says that the cluster is alive", func(t *testing.T) {
		has(t, live.Run("rove", "snapshot", "restore", snapshotFile, "--dry-run"), "The snapshot is whole", "live at ", "has to be stopped first")
		live.Move("10.1.0.11") // so only the LAN knows where it is
		has(t, spare.Run(restoreCommand("--token", oldToken, "--dry-run")...), "shuts out the servers live", joinToken.ID, "live at 10.1.0.11:6443")
		asked, err := spare.Feed("no\n", "rove", "snapshot", "restore", snapshotFile, "--token", oldToken)
		refused(t, err, "nothing was restored")
		has(t, asked, "is alive", "--isolated")
		t.Log(asked)
		spare.Start("server", "--cluster-reset", "--cluster-reset-restore-path", snapshotFile, "--token", oldToken).Fails(1, "nothing was restored")
		same(t, "the data directory", spare.Run("ls", "-A", stage.DataDir), "agent")
	})

	step(l, "an isolated restore disturbs nobody", func(t *testing.T) {
		t.Log(spare.Run(restoreCommand("--token", oldToken, "--isolated")...))
		has(t, spare.Start("server", "--disable-agent").Ready().Kubectl("get", "secret", "kept", "-o", "yaml"), "a: Yg==")
		gone(spare, "node/agent")
		refused(t, stage.All(
			func() error { return errorOf(agent.Try("rove", "peer", "hint", spare.Address)) },
			func() error { return errorOf(spare.Try("rove", "peer", "hint", live.Address)) },
		), "no lost member")
		follows(agent, live.Ready())
		spare.Until("to be alone", func(s adminapi.Status) bool { return s.Ready && len(s.Peers) == 0 })
		spare.Stop()
		spare.Run("rove", "reset", "--identity")
	})

	step(l, "a restore in place undoes no revocation, and sets the data aside", func(t *testing.T) {
		live.Run("rove", "token", "delete", joinToken.ID)
		has(t, live.Run("rove", "token", "rotate"), "Saved "+stage.DataDir+"/snapshots/token-rotated-live-")
		newToken := live.Token()
		live.Stop()
		said := live.Run(restoreCommand()...)
		t.Log(said)
		has(t, said, "stay so: "+joinToken.ID)
		follows(agent, live.Start().Ready())
		same(t, "the token", live.Token(), newToken)
		gone(live, "configmap/later")
		has(t, live.Kubectl("get", "nodes", "-l", "mine=yes"), "live")
		stage.Deploy(live, agent)

		folder := setAsideIn(t, said)
		contents := func() string { return live.Run("sh", "-c", `find "$0" -type f | sort | xargs sha256sum`, folder) }
		before := contents()
		live.Run("rove", "snapshot", "save", "--from", folder, "--output", snapshotFile)
		same(t, "the folder", contents(), before)
		spare.Write(snapshotFile, live.Read(snapshotFile))
	})

	step(l, "another machine takes over, with a clock that is ahead", func(*testing.T) {
		live.Stop()
		spare.Write("/var/tmp/clock", "48h")
		spare.Run(clock.Variable+"=/var/tmp/clock", "rove", "server", "--cluster-reset", "--cluster-reset-restore-path", snapshotFile, "--token", live.Token())
		spare.Start().Ready().Kubectl("get", "configmap", "later")
		follows(agent, spare)
		spare.Stop()
	})

	step(l, "a reset that is not followed says so, and its remedy works", func(*testing.T) {
		agent.Stop()
		live.Run("rove", "server", "--cluster-reset")
		live.Start()
		agent.Start()
		live.Reports(health.Superseded, "--cluster-reset")
		live.Stop()
		live.Run("rove", "server", "--cluster-reset")
		follows(agent, live.Start().Ready())
	})

	step(l, "a server that was shut out can be reset", func(t *testing.T) {
		spare.Start().Fails(1, "from before that was restored")
		said := spare.Run("rove", "server", "--cluster-reset")
		has(t, said, "is alive", "spare is now the only server")
		same(t, "that etcd's log of changes was left out", strings.Contains(said, "only its database file"), false)
		spare.Start().Ready().Kubectl("get", "configmap", "later")
		follows(agent, spare)
	})
}

func TestLongSetAsideDataOpens(t *testing.T) {
	l := lab.New(t)
	servers := fresh(l, 3)
	first, lite := servers[0].Start("server", "--disable-agent"), servers[2].Start("server", "--disable-agent", "--datastore-endpoint", "sqlite://")
	removed := servers[1].Join("server", first, "--disable-agent").Ready()
	opens := func(t *testing.T, n *stage.Node) {
		t.Helper()
		folder := setAsideIn(t, n.Run("rove", "reset", "--identity"))
		has(t, n.Run("rove", "snapshot", "save", "--from", folder), "/snapshots/set-aside-")
		n.Run("rm", "-r", folder)
		found := snapshotsOf(n)
		if len(found) != 1 || !found[0].Opens {
			t.Fatalf("got %+v", found)
		}
		n.Run("rove", "snapshot", "restore", found[0].Name, "--isolated", "--yes")
		n.Start("server", "--disable-agent").Ready().Kubectl("get", "configmap", "kept")
		n.Stop()
	}

	step(l, "of a server that was removed from etcd", func(t *testing.T) {
		first.Voters("s1", "s2")
		first.Kubectl("create", "configmap", "kept")
		first.Run("rove", "node", "remove", "s2")
		removed.Fails(1, "removed from the cluster")
		first.Stop()
		opens(t, removed)
	})

	step(l, "of SQLite", func(t *testing.T) {
		lite.Ready().Kubectl("create", "configmap", "kept")
		refused(t, errorOf(lite.Try("rove", "snapshot", "save", "--from", stage.DataDir+"/server")), "a running rove is using")
		lite.Stop()
		opens(t, lite)
	})

	step(l, "a snapshot outlasts an uninstall and a new cluster", func(t *testing.T) {
		lite.Run("rove", "uninstall", "--yes")
		lite.Start().Ready()
		if found := snapshotsOf(lite); len(found) != 1 || !found[0].Opens || found[0].CurrentToken {
			t.Fatalf("got %+v", found)
		}
	})
}
