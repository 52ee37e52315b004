package recovery

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/base/version"
	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/cluster/identity"
	"rove/internal/cluster/token"
	"rove/internal/config"
	"rove/internal/config/dsn"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/beacon"
	"rove/internal/mesh/join"
	"rove/internal/mesh/wire"
	"rove/internal/node/console"
	"rove/internal/store/archive"
	"rove/internal/store/datastore"
	"rove/internal/store/etcd"
	"rove/internal/store/restore"
	"rove/internal/store/snapshots"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func has(t *testing.T, said any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(said), part) {
			t.Errorf("want %q in: %v", part, said)
		}
	}
}

// newDisk returns the settings of a server whose data directory has a path short enough for sockets.
func newDisk(t *testing.T) config.Config {
	t.Helper()
	dir, err := os.MkdirTemp("", "rove")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return config.Config{Role: cluster.Server, DataDir: datadir.Dir(dir), NodeName: "spare"}
}

func saveSnapshot(t *testing.T, path string, record cluster.Record, revision int64) {
	t.Helper()
	var file bytes.Buffer
	header := archive.Header{Kubernetes: version.Kubernetes, Revision: revision}
	must(t, archive.Write(&file, header, archive.Manifest{Record: record}, func(yield func(archive.Entry) error) error {
		return yield(archive.Entry{Key: "/registry/one"})
	}))
	must(t, fsutil.Write(path, file.Bytes(), fsutil.Private))
}

func filesIn(dir datadir.Dir) (files []string) {
	_ = filepath.WalkDir(string(dir), func(path string, _ fs.DirEntry, _ error) error {
		text, _ := os.ReadFile(path)
		files = append(files, path+string(text))
		return nil
	})
	return files
}

// An isolated restore asks nobody, so these send no packet.
func TestNothingChangesBeforeConsent(t *testing.T) {
	c, record := newDisk(t), clustertest.New(t).Record
	c.RestorePath = filepath.Join(t.TempDir(), "file")
	saveSnapshot(t, c.RestorePath, record, 1)
	declined := errors.New("declined")
	try := func(dryRun bool) (string, error) {
		var said strings.Builder
		before := filesIn(c.DataDir)
		err := Restore(t.Context(), c, console.New(&said), Options{DryRun: dryRun, Isolated: true, Confirm: func(bool) error { return declined }})
		if !slices.Equal(filesIn(c.DataDir), before) {
			t.Error("the disk has changed")
		}
		return said.String(), err
	}

	_, err := try(true)
	has(t, err, "give --token")
	must(t, datastore.WriteTokens(c.DataDir, record))
	must(t, datastore.WriteTokens(c.DataDir, clustertest.New(t).Record)) // which supersedes it
	if _, err := try(false); !errors.Is(err, declined) {
		t.Errorf("with a kept token: %v", err)
	}

	lock, err := c.DataDir.Open()
	must(t, err)
	defer lock.Close()
	said, err := try(true)
	must(t, err)
	has(t, said, "1 objects of cluster "+string(record.ID()), "makes spare the only node of a new cluster", "has to be stopped")
	_, err = try(false)
	has(t, err, "another rove is running")
}

type host struct {
	join.Host
	membership cluster.Membership
}

func (h host) Membership() cluster.Membership { return h.membership }

// serve runs a server's join gate on loopback.
func serve(t *testing.T, n clustertest.Node) netip.AddrPort {
	t.Helper()
	gate, err := join.NewGate(n.Self.Key, slog.New(slog.DiscardHandler))
	must(t, err)
	gate.Open(host{membership: n.Membership})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	go wire.Serve(t.Context(), listener, func(conn net.Conn) { gate.Serve(t.Context(), conn, nil) })
	return wire.AddrPort(listener.Addr())
}

// replying answers beacons on a loopback address.
func replying(t *testing.T, addr string, key token.Key, reply beacon.Beacon) netip.AddrPort {
	t.Helper()
	conn, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.ParseIP(addr)})
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	packet, err := reply.Seal(key)
	must(t, err)
	go func() {
		for {
			_, from, err := conn.ReadFromUDPAddrPort(make([]byte, beacon.MaxSize))
			if err != nil {
				return
			}
			_, _ = conn.WriteToUDPAddrPort(packet, from)
		}
	}()
	return netip.MustParseAddrPort(conn.LocalAddr().String())
}

func TestSurvey(t *testing.T) {
	c, other := clustertest.New(t), clustertest.New(t)
	snapshot := c.Record
	c.Epoch = 5
	known, moved, far := serve(t, c.Add("known", cluster.Server)), serve(t, c.Add("moved", cluster.Server)), serve(t, c.Add("far", cluster.Server))
	impostor := c.Add("impostor", cluster.Server)
	impostor.Self.Key = identity.NewKey()
	strangers := []string{serve(t, other.Add("stranger", cluster.Server)).String(), serve(t, impostor).String()}

	for name, test := range map[string]struct {
		survey
		want string
	}{
		"servers, wherever they are": {survey{targets: []string{known.String()}, members: []netip.AddrPort{
			replying(t, "127.0.0.1", c.BeaconKey, beacon.Beacon{Port: moved.Port()}),
			replying(t, "127.0.0.2", c.BeaconKey, beacon.Beacon{Servers: []netip.AddrPort{far}}),
		}}, fmt.Sprint(findings{map[string]netip.AddrPort{"known": known, "moved": moved, "far": far}, 5})},
		"only agents, and strangers": {survey{targets: strangers, members: []netip.AddrPort{
			replying(t, "127.0.0.1", c.BeaconKey, beacon.Beacon{Epoch: 9}),
			replying(t, "127.0.0.2", c.BeaconKey, beacon.Beacon{Epoch: 1 << 60}),
			replying(t, "127.0.0.3", other.BeaconKey, beacon.Beacon{Epoch: 20}),
		}}, fmt.Sprint(findings{epoch: 9})},
	} {
		test.record = snapshot
		if found, err := test.run(t.Context()); err != nil || fmt.Sprint(found) != test.want {
			t.Errorf("%s: got %v, %v; want %s", name, found, err, test.want)
		}
	}
}

func TestSurveyStartsFromNodeInfos(t *testing.T) {
	c := clustertest.New(t)
	infoOf := func(n clustertest.Node, addr string) addrbook.Signed {
		book, err := addrbook.New(n.Self, n.Membership, addrbook.Stored{})
		must(t, err)
		must(t, book.Publish(addrbook.NodeInfo{Addresses: []netip.Addr{netip.MustParseAddr(addr)}, Port: 7443}))
		return book.Own().Signed
	}
	s := newSurvey(c.Record, []addrbook.Signed{
		infoOf(c.Add("s1", cluster.Server), "127.0.0.1"), infoOf(c.Add("a1", cluster.Agent), "127.0.0.2"),
		infoOf(clustertest.New(t).Add("stranger", cluster.Server), "127.0.0.3"),
	})
	if got := fmt.Sprint(s.members, s.targets); got != "[127.0.0.1:6443 127.0.0.2:6443] [127.0.0.1:7443 s1:7443]" {
		t.Errorf("got %s", got)
	}
}

func TestEpochsInSnapshotHeaders(t *testing.T) {
	c, record := newDisk(t), clustertest.New(t).Record
	saveSnapshot(t, filepath.Join(c.DataDir.Snapshots(), "own-1.snapshot"), record, 7e9+5)
	saveSnapshot(t, filepath.Join(c.DataDir.Snapshots(), "other-1.snapshot"), clustertest.New(t).Record, 9e9)
	var found findings
	found.noteSnapshots(t.Context(), c, record.ID())
	if found.epoch != 7 {
		t.Errorf("got %d", found.epoch)
	}
}

func TestFindData(t *testing.T) {
	c, record := newDisk(t), clustertest.New(t).Record
	dir := c.DataDir
	lock, err := dir.Open()
	must(t, err)
	defer lock.Close()
	withEtcd, withSQLite, keyless := datadir.ServerFolder(t.TempDir()), datadir.ServerFolder(t.TempDir()), datadir.ServerFolder(t.TempDir())
	former := dir.Etcd() + ".before-restore"
	for _, file := range []string{etcd.Database(withEtcd.EtcdMember()), withSQLite.SQLite(), keyless.SQLite(), etcd.Database(former + "/member"), etcd.Database(dir.EtcdMember())} {
		must(t, fsutil.Write(file, nil, fsutil.Private))
	}
	for _, file := range []string{withEtcd.Record(), withSQLite.Record(), dir.Record()} {
		must(t, fsutil.Save(file, record))
	}
	for path, want := range map[string]storedData{
		string(withEtcd):   {path: withEtcd.EtcdMember()},
		string(withSQLite): {path: filepath.Dir(withSQLite.SQLite()), kind: dsn.SQLite},
		former:             {path: former + "/member"},
	} {
		if got, err := findData(path); err != nil || got.path != want.path || got.kind != want.kind || got.record.ID() != record.ID() {
			t.Errorf("%s: got %q in %s, %v", path, got.kind, got.path, err)
		}
	}
	for path, says := range map[string]string{string(keyless): "copy record.json", t.TempDir(): "holds no data", dir.Server(): "a running rove"} {
		_, err := SaveFolder(t.Context(), c, nil, path, snapshots.Request{})
		has(t, err, says)
	}
}

func TestWhatARestoreSays(t *testing.T) {
	c := newDisk(t)
	valid := cluster.JoinToken{Key: token.Key("a"), Description: "autoscaling"}
	expired, deleted := cluster.JoinToken{Key: token.Key("b"), Expires: time.Now()}, cluster.JoinToken{Key: token.Key("c")}
	plan := restore.Plan{Replaced: []string{"s1", "s2"}, Deleted: []cluster.JoinToken{deleted}}
	plan.Roster.JoinTokens = []cluster.JoinToken{expired, valid}
	intent := restore.Intent{Name: "spare"}

	var before, after strings.Builder
	describePlan(console.New(&before), c, intent, plan)
	warnAlive(console.New(&before), findings{servers: map[string]netip.AddrPort{"s1": netip.MustParseAddrPort("127.0.0.1:6443")}})
	has(t, before.String(), "shuts out the servers s1, s2", "join tokens "+valid.ID()+" (autoscaling)", "is alive", "s1 at 127.0.0.1:6443")
	describeOutcome(console.New(&after), c, intent, restore.Outcome{Plan: plan, SetAside: "/aside"})
	has(t, after.String(), "set aside in /aside", "stay so: "+deleted.ID(), "after the snapshot: "+valid.ID(), "rove access revoke --shared")

	must(t, UnlessAlive(false))
	has(t, UnlessAlive(true), "nothing was restored", "--isolated")
}
