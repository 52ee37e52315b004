package enrol

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"rove/internal/base/datadir"
	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/cluster/identity"
	"rove/internal/cluster/token"
	"rove/internal/config"
	"rove/internal/mesh/addrbook"
	"rove/internal/store/datastore"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newDir leaves room for the sockets, which a folder named for the test may not.
func newDir(t *testing.T) datadir.Dir {
	t.Helper()
	path, err := os.MkdirTemp("", "rove")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(path) })
	return datadir.Dir(path)
}

// settings resolves a line such as "server token=x".
func settings(t *testing.T, dir datadir.Dir, line string) config.Config {
	t.Helper()
	words := strings.Fields(line)
	file := filepath.Join(t.TempDir(), "config.yaml")
	must(t, os.WriteFile(file, nil, 0o600))
	sources := config.Sources{Role: cluster.Role(words[0]), File: file, Flags: []config.Flag{{Name: "data-dir", Value: string(dir)}}}
	for _, word := range words[1:] {
		name, value, _ := strings.Cut(word, "=")
		sources.Flags = append(sources.Flags, config.Flag{Name: name, Value: value})
	}
	resolved, err := config.Resolve(sources)
	must(t, err)
	return resolved.Config
}

func plant(t *testing.T, dir datadir.Dir, names string) {
	t.Helper()
	for _, name := range strings.Fields(names) {
		must(t, fsutil.Write(filepath.Join(string(dir), name), []byte(name), 0o600))
	}
}

const wal = "server/etcd/member/wal/0.wal"

// install makes a directory a member's.
func install(t *testing.T, dir datadir.Dir, c *clustertest.Cluster, n clustertest.Node) {
	t.Helper()
	lock, err := dir.Open()
	must(t, err)
	defer lock.Close()
	plant(t, dir, "node/key.pem agent/kubelet.kubeconfig agent/images/a.tar agent/containerd.toml")
	if !n.IsServer() {
		must(t, fsutil.Save(dir.Membership(), n.Membership))
		return
	}
	plant(t, dir, wal+" server/tls/a.pem server/manifests/mine.yaml server/static/charts/a.tgz")
	must(t, datastore.Commit(dir, c.Record, c.Roster, n.ID()))
}

func TestCheck(t *testing.T) {
	c := clustertest.New(t)
	members := map[string]clustertest.Node{"s1": c.Add("s1", cluster.Server), "a1": c.Add("a1", cluster.Agent)}
	ours, theirs := c.Token("a-secret").Format(token.ForServer), "K10"+strings.Repeat("0", 64)+"::server:a-secret"
	for _, row := range []struct {
		member, files, line string
		status              int
		says                string
	}{
		{line: "server"},
		{line: "server token-file=/not/yet/there"},
		{line: "agent server=s1 token=x"},
		{line: "agent", status: 2, says: "needs a token"},
		{line: "server server=s1", status: 2, says: "needs a token"},
		{line: "server datastore-endpoint=postgres://db/rove", status: 2, says: "need a token"},
		{line: "server cluster-reset=true", status: 2, says: "no cluster to reset"},
		{files: wal, line: "server", status: 1, says: "its keys"},
		{files: wal, line: "server server=s1 token=x", status: 1, says: "its keys"},
		{files: wal + " server/record.pending.json", line: "server"},
		{files: wal + " server/restoring.json", line: "server"},
		{files: "bin/runc", line: "server", status: 2, says: "did not make"},
		{files: "bin/runc node/key.pem", line: "server"},
		{member: "s1", line: "server token=" + ours},
		{member: "s1", line: "server token=" + theirs, status: 1, says: "belongs to another cluster"},
		{member: "s1", line: "agent", status: 2, says: "belongs to the server s1"},
		{member: "s1", line: "server node-name=s2", status: 2, says: "joined as s1"},
		{member: "s1", line: "server cluster-cidr=10.9.0.0/16", status: 2, says: "10.9.0.0/16"},
		{member: "s1", files: "server/reset-unfinished", line: "server", status: 1, says: "--cluster-reset again"},
		{member: "s1", files: "server/reset-unfinished", line: "server cluster-reset=true"},
		{member: "s1", files: "node/resetting.json", line: "server", status: 1, says: "--identity again"},
		{member: "a1", line: "agent"},
		{member: "a1", line: "server", status: 2, says: "belongs to the agent a1"},
	} {
		dir := newDir(t)
		if row.member != "" {
			install(t, dir, c, members[row.member])
		}
		plant(t, dir, row.files)
		if err := Check(settings(t, dir, row.line)); fault.ExitStatus(err) != row.status || !strings.Contains(fmt.Sprint(err), row.says) {
			t.Errorf("%+v: got %v", row, err)
		}
	}
}

func TestWhoMayCreateAClusterAfterAReset(t *testing.T) {
	base := *clustertest.New(t)
	for name, row := range map[string]struct {
		// The node is the first of these.
		roles  []cluster.Role
		damage func(datadir.Dir) error
		held   string
	}{
		"a lone server":      {roles: []cluster.Role{cluster.Server, cluster.Agent}},
		"an agent":           {roles: []cluster.Role{cluster.Agent, cluster.Server}},
		"one of two servers": {roles: []cluster.Role{cluster.Server, cluster.Server}, held: "other servers"},
		"a refused server":   {[]cluster.Role{cluster.Server}, func(d datadir.Dir) error { return identity.Fence(d.Node(), errors.New("a clone")) }, "had refused it"},
		"a lone server's old copy": {[]cluster.Role{cluster.Server}, func(d datadir.Dir) error {
			later := base
			s2 := later.Add("s2", cluster.Server)
			book, err := addrbook.New(s2.Self, s2.Membership, addrbook.Stored{})
			return errors.Join(err, book.Publish(addrbook.NodeInfo{}), fsutil.Save(d.Book(), book.Stored()))
		}, "other servers"},
		"with no roster":     {[]cluster.Role{cluster.Server}, func(d datadir.Dir) error { return os.Remove(d.Roster()) }, "other servers"},
		"with no membership": {[]cluster.Role{cluster.Server}, func(d datadir.Dir) error { return os.Remove(d.Membership()) }, "other servers"},
	} {
		t.Run(name, func(t *testing.T) {
			c, dir := base, newDir(t)
			var nodes []clustertest.Node
			for i, role := range row.roles {
				nodes = append(nodes, c.Add(fmt.Sprint("n", i), role))
			}
			install(t, dir, &c, nodes[0])
			if row.damage != nil {
				must(t, row.damage(dir))
			}
			if AllowNewCluster(dir) == nil {
				t.Error("a member was told that it may create a cluster")
			}
			_, err := ResetIdentity(dir)
			must(t, errors.Join(err, Check(settings(t, dir, "server"))))
			_, _ = ResetIdentity(dir) // which must not lift the hold
			if err := held(dir, token.Token{}); (err != nil) != (row.held != "") || !strings.Contains(fmt.Sprint(err), row.held) || Joined(dir) {
				t.Errorf("got %v", err)
			}
			must(t, errors.Join(AllowNewCluster(dir), held(dir, token.Token{})))
		})
	}
}

func present(t *testing.T, top string, want bool, names string) {
	t.Helper()
	for _, name := range strings.Fields(names) {
		if fsutil.Exists(filepath.Join(top, name)) != want {
			t.Errorf("that %s exists in %s should be %t", name, top, want)
		}
	}
}

func TestResetMovesOnlyRovesOwn(t *testing.T) {
	const users = "server/audit.yaml server/db/schema.sql node/index.js agent/notes"
	c, dir := clustertest.New(t), newDir(t)
	plant(t, dir, users)
	if _, err := ResetIdentity(dir); !strings.Contains(fmt.Sprint(err), "holds no node") || dir.IsRoves() {
		t.Errorf("before rove has run: %v", err)
	}
	// etcd is on a disk of its own.
	disk := t.TempDir()
	must(t, os.Symlink(disk, dir.Etcd()))
	install(t, dir, c, c.Add("s1", cluster.Server))
	kept, err := ResetIdentity(dir)
	must(t, err)
	present(t, string(dir), true, users+" server/manifests/mine.yaml server/static/charts/a.tgz agent/images/a.tar agent/containerd.toml server/etcd")
	present(t, string(dir), false, wal+" server/record.json server/tls node/key.pem agent/kubelet.kubeconfig")
	present(t, kept, true, "record.json roster.json token tls/a.pem etcd/member/wal/0.wal")
	present(t, kept, false, "manifests static audit.yaml")
	if info, err := os.Stat(kept); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the keys are in %v, %v", info, err)
	}
}

func TestInterruptedResetEndsAsItWouldHave(t *testing.T) {
	c, dir := clustertest.New(t), newDir(t)
	c.Add("s2", cluster.Server)
	install(t, dir, c, c.Add("s1", cluster.Server))
	r := beginReset(dir, time.Unix(1, 0))
	must(t, fsutil.Save(dir.Resetting(), r))
	must(t, setAside(dir, dir.Server(), dir.SetAside(r.At), []string{dir.Etcd()}))
	must(t, os.Remove(dir.Membership()))

	kept, err := ResetIdentity(dir)
	if err != nil || !Held(dir) {
		t.Errorf("held is %t: %v", Held(dir), err)
	}
	present(t, kept, true, "record.json etcd/member/wal/0.wal")
}

func TestDataWithNoNodeCanBeSetAside(t *testing.T) {
	dir := newDir(t)
	plant(t, dir, wal) // as uninstalling leaves under a mount point
	kept, err := ResetIdentity(dir)
	must(t, errors.Join(err, Check(settings(t, dir, "server"))))
	present(t, kept, true, "etcd/member/wal/0.wal")
}

func TestHoldForAClusterIsForItsTokenOnly(t *testing.T) {
	dir := newDir(t)
	ours, other := token.Token{Secret: "ours"}, token.Token{Secret: "other"}
	must(t, holdFor(dir, "abc", ours))
	if err := held(dir, ours); !strings.Contains(fmt.Sprint(err), "cluster abc") || held(dir, other) != nil {
		t.Errorf("got %v and %v", err, held(dir, other))
	}
}
