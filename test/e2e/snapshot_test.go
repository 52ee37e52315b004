package e2e

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rove/internal/base/failpoint"
	"rove/internal/base/health"
	"rove/internal/config/dsn"
	"rove/internal/node/adminapi"
	"rove/internal/store/snapshots"
	"rove/test/lab"
	"rove/test/stage"
)

const snapshotFile = "/var/tmp/cluster.snapshot"

func revisionOf(n *stage.Node) int {
	n.Helper()
	list, err := n.PatientAPI().CoreV1().ConfigMaps("default").List(context.Background(), meta.ListOptions{Limit: 1})
	n.Must(err)
	revision, err := strconv.Atoi(list.ResourceVersion)
	n.Must(err)
	return revision
}

// objectsOf lists objects that nothing should change, with their UIDs and data.
func objectsOf(n *stage.Node) string {
	return n.Kubectl("get", "secrets,configmaps,services,daemonsets,clusterroles", "-o", "custom-columns=NAME:.metadata.name,UID:.metadata.uid,DATA:.data.a")
}

// fill makes ConfigMaps of 1 KiB until there are this many.
func fill(n *stage.Node, from, to int) {
	n.Helper()
	var writers []func() error
	for w := range 16 {
		maps := n.API().CoreV1().ConfigMaps("default")
		writers = append(writers, func() error {
			for i := from + w; i < to; i += 16 {
				item := &core.ConfigMap{ObjectMeta: meta.ObjectMeta{Name: fmt.Sprint("item-", i)}, Data: map[string]string{"b": noise(1024)}}
				if _, err := lab.Await(func() error {
					_, err := maps.Create(context.Background(), item, meta.CreateOptions{})
					return ignoreExisting(err)
				}); err != nil {
					return err
				}
			}
			return nil
		})
	}
	n.Must(stage.All(writers...))
}

func ignoreExisting(err error) error {
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

func noise(length int) (text string) {
	for len(text) < length {
		text += rand.Text()
	}
	return text[:length]
}

func restoreCommand(args ...string) []string {
	return append([]string{"rove", "snapshot", "restore", snapshotFile, "--yes"}, args...)
}

// survivesInterruption kills a restore half-way, on the server's own datastore, and checks that a later write is still there.
func survivesInterruption(t *testing.T, s *stage.Node) {
	t.Helper()
	later, err := stage.Write(s.PatientAPI())
	s.Must(err)
	s.Stop()
	refused(t, errorOf(s.Try(append([]string{failpoint.Variable + "=restore/half-loaded"}, restoreCommand(s.Args[1:]...)...)...)), "killed")
	s.Start().Ready().Kubectl("delete", "configmap", later)
	s.Eventually("a write", func() error {
		return errorOf(s.Try("rove", "kubectl", "annotate", "--overwrite", "secret", "kept", "at="+later))
	})
}

func TestLongSnapshotsMigrate(t *testing.T) {
	l := lab.New(t)
	stage.Routed(l)
	postgres, mysql := stage.NewDatabase(l, dsn.PostgreSQL, "10.1.0.5").Start(), stage.NewDatabase(l, dsn.MySQL, "10.1.0.6").Start()
	server, agent := pair(l)
	stage.Deploy(server, agent)
	server.Kubectl("create", "secret", "generic", "kept", "--from-literal", "a=through-four-datastores")
	server.Kubectl("create", "clusterrole", "Odd name!", "--verb", "get", "--resource", "pods")
	fill(server, 0, 300)
	objects, token, steady := objectsOf(server), server.Token(), stage.Steady([]*stage.Node{agent})

	for i, hop := range []struct {
		name, address string
		args          []string
		// The old server is running, or comes back later. The agent needs a hint if it has moved too.
		oldRuns   bool
		agentGoes string
	}{
		{"etcd to PostgreSQL", "10.2.0.10", []string{"--datastore-endpoint", postgres.Endpoint("rove")}, true, ""},
		{"PostgreSQL to SQLite", "10.3.0.10", []string{"--datastore-endpoint", "sqlite://"}, false, "10.8.0.20"},
		{"SQLite to MySQL", "10.4.0.10", []string{"--datastore-endpoint", mysql.Endpoint("rove")}, false, ""},
		{"MySQL to etcd", "10.5.0.10", nil, true, ""},
	} {
		step(l, hop.name, func(t *testing.T) {
			server.Run("rove", "snapshot", "save", "--output", snapshotFile)
			survivesInterruption(t, server)
			agent.Ready()
			before, old := revisionOf(server), server
			server = stage.NewNode(l, fmt.Sprint("new", i), "").Connect(fmt.Sprint("net", i+2), hop.address)
			server.Write(snapshotFile, old.Read(snapshotFile))
			if !hop.oldRuns {
				old.Crash()
			}
			server.Run(restoreCommand(append(hop.args, "--token", token)...)...)
			if hop.agentGoes != "" {
				stage.Moves{agent: hop.agentGoes}.Running()
			}
			server.Start(append([]string{"server"}, hop.args...)...).Ready()
			if hop.agentGoes != "" {
				agent.Reports(health.NoServer, "rove peer hint")
				agent.Run("rove", "peer", "hint", server.Address)
			}
			if !hop.oldRuns {
				agent.Until("to follow", func(s adminapi.Status) bool { return len(s.Peers) == 1 && s.Peers[0].Name == server.Name })
				old.PowerOn(fmt.Sprint("net", i+1), old.Address)
			}
			old.Fails(1, "from before that was restored", "rove reset --identity")
			old.Crash()

			(&stage.App{Admin: server, Nodes: []*stage.Node{server, agent}}).Await()
			same(t, "the objects", objectsOf(server), objects)
			if after := revisionOf(server); after < before+1e9-1e4 { // the old server went on after the snapshot
				t.Fatalf("the revision went from %d to %d", before, after)
			}
			steady()
		})
	}
}

func TestRestoreInPlace(t *testing.T) {
	l := lab.New(t)
	db := stage.NewDatabase(l, dsn.PostgreSQL, "10.1.0.5").Start()
	servers := fresh(l, 3)
	for _, s := range servers[:2] {
		s.Start(onDatabase(db.Endpoint("rove"), "--disable-agent")...)
	}
	first, second, solo := servers[0].Ready(), servers[1].Ready(), servers[2].Start("server", "--disable-agent").Ready()

	step(l, "a datastore in use is refused", func(t *testing.T) {
		for _, s := range []*stage.Node{first, solo} {
			s.Run("rove", "snapshot", "save", "--output", snapshotFile)
			s.Kubectl("create", "configmap", "later")
			refused(t, errorOf(s.Try(restoreCommand(s.Args[1:]...)...)), "another rove is running")
			s.Stop()
		}
		refused(t, errorOf(first.Try(restoreCommand(first.Args[1:]...)...)), "is still being written to")
		second.Stop()
	})

	step(l, "a bad snapshot changes nothing", func(t *testing.T) {
		whole := solo.Read(snapshotFile)
		disk := func() string { return solo.Run("sh", "-c", "find /var/lib/rove -type f | sort | xargs sha256sum") }
		before := disk()
		for text, says := range map[string]string{
			whole[:len(whole)-1]: "cut short or altered",
			whole[:len(whole)/2] + string([]byte{whole[len(whole)/2] ^ 1}) + whole[len(whole)/2+1:]: "cut short or altered",
			strings.Replace(whole, `"node":"s3"`, `"node":"s4"`, 1):                                 "cut short or altered",
			"something else":         "not a rove snapshot",
			first.Read(snapshotFile): "needs the token with fingerprint",
		} {
			solo.Write(snapshotFile, text)
			refused(t, errorOf(solo.Try(restoreCommand()...)), "exit status 1", says)
		}
		solo.Write(snapshotFile, whole)
		refused(t, errorOf(solo.Feed("no\n", "rove", "snapshot", "restore", snapshotFile)), "nothing was restored")
		same(t, "the disk", disk(), before)
	})

	step(l, "an interrupted restore is finished", func(t *testing.T) {
		// Killed after the point of no return, a restore is finished by the next start.
		for s, point := range map[*stage.Node]string{first: "restore/loaded", solo: "restore/swapping"} {
			refused(t, errorOf(s.Try(append([]string{failpoint.Variable + "=" + point}, restoreCommand(s.Args[1:]...)...)...)), "killed")
			refused(t, errorOf(s.Start().Ready().Try("rove", "kubectl", "get", "configmap", "later")), "NotFound")
		}
	})

	step(l, "a server from before joins again", func(*testing.T) {
		second.Start().Fails(1, "from before that was restored", "rove reset --identity")
		second.Run("rove", "reset", "--identity")
		second.Start().Ready()
	})
}

func snapshotsOf(n *stage.Node, args ...string) (found []snapshots.Info) {
	n.Helper()
	n.Must(json.Unmarshal([]byte(n.Run(append([]string{"rove", "snapshot", "list", "-o", "json"}, args...)...)), &found))
	return found
}

func TestLongScheduleS3AndRotation(t *testing.T) {
	l := lab.New(t)
	s3 := l.Host("storage").Plug("eth0", "lan", "10.1.0.7/24")
	s3.Run("mkdir", "-p", "/var/tmp/s3/backups")
	inS3 := []string{
		"--etcd-s3", "--etcd-s3-endpoint", "10.1.0.7:7070", "--etcd-s3-insecure", "--etcd-s3-bucket", "backups", "--etcd-s3-folder", "/lab/",
		"--etcd-s3-access-key", "rove", "--etcd-s3-secret-key", stage.Password,
	}
	servers := fresh(l, 3)
	first := servers[0].Start(append([]string{"server", "--disable-agent", "--etcd-snapshot-schedule-cron", "@every 2s", "--etcd-snapshot-retention", "2"}, inS3...)...)
	second := servers[1].Join("server", first, "--disable-agent").Ready()

	step(l, "scheduled snapshots reach S3", func(*testing.T) {
		first.Reports(health.SnapshotFailed, "is saved, but was not copied to s3://backups/lab/")
		s3.Start("versitygw", "--access", "rove", "--secret", stage.Password, "--port", ":7070", "posix", "/var/tmp/s3")

		seen := map[string]bool{}
		l.Eventually("snapshots to come and go in S3", func() error {
			names, _ := os.ReadDir(s3.Disk("var/tmp/s3/backups/lab"))
			for _, name := range names {
				seen[name.Name()] = true
			}
			if local, _ := os.ReadDir(first.Disk(stage.DataDir + "/snapshots")); len(seen) < 4 || len(names) != 2 || len(local) != 2 {
				return fmt.Errorf("%d so far, %d now, and %d on disk", len(seen), len(names), len(local))
			}
			return nil
		})
	})

	kept, err := stage.Write(second.PatientAPI())
	l.Must(err)
	oldToken := first.Token()
	var beforeRotation snapshots.Info

	step(l, "saving and pruning by command", func(t *testing.T) {
		// k3s's spelling, on a server that was given no S3 settings.
		short := strings.Fields(strings.ReplaceAll(strings.Join(inS3, " "), "--etcd-", "--"))
		for range 3 {
			has(t, second.Run(append([]string{"rove", "etcd-snapshot", "save", "--name", "mine"}, short...)...), "s3://backups/lab/mine-s2-")
		}
		same(t, "pruned", strings.Count(second.Run(append([]string{"rove", "etcd-snapshot", "prune", "--name", "mine", "--snapshot-retention", "1"}, short...)...), "Deleted"), 4)
	})

	step(l, "the token is rotated", func(t *testing.T) {
		steady := stage.Steady(servers[:2], "rove", "etcd", "kube-apiserver")
		verify := stage.KeepWriting(first, second)
		first.Run("rove", "token", "rotate")
		l.Eventually("the other server to have the new token", says(first.Token(), func() (string, error) { return second.Token(), nil }))
		servers[2].Start("server", "--server", second.Address, "--token", oldToken, "--disable-agent").Fails(1, "the token is wrong")
		servers[2].Join("server", second, "--disable-agent").Ready()
		verify(second)
		steady()
		second.Run("rove", "snapshot", "save")
		// The list has both servers' snapshots and the bucket's, among which the schedule's come and go.
		found := snapshotsOf(second)
		only := func(server *stage.Node, name string, currentToken bool) snapshots.Info {
			named := slices.DeleteFunc(slices.Clone(found), func(s snapshots.Info) bool {
				return s.Server != server.Name || !strings.HasPrefix(s.Name, name)
			})
			if len(named) != 1 || !named[0].Opens || named[0].CurrentToken != currentToken {
				t.Fatalf("want one %q on %s that opens, with CurrentToken %t, got %+v", name, server.Name, currentToken, found)
			}
			return named[0]
		}
		beforeRotation = only(second, "mine", false)
		only(first, "token-rotated", true)
		second.Run("rove", "snapshot", "delete", only(second, "on-demand", true).Name)
		noPassword(t, first)
	})

	step(l, "a new machine restores from S3", func(t *testing.T) {
		newToken := first.Token()
		for _, s := range servers {
			s.Crash()
		}
		fresh := stage.NewNode(l, "fresh", "10.1.0.30")
		if !slices.ContainsFunc(snapshotsOf(fresh, inS3...), func(s snapshots.Info) bool { return s.Name == beforeRotation.Name }) {
			t.Fatal("a new machine does not see the snapshot")
		}
		reset := append([]string{"server", "--cluster-reset", "--cluster-reset-restore-path", beforeRotation.Name}, inS3...)
		fresh.Start(append(reset, "--token", newToken)...).Fails(1, `needs the token with fingerprint "`+beforeRotation.Token)
		fresh.Start(append(reset, "--token", oldToken)...).Fails(0, "is now the only server")
		fresh.Start("server").Ready().Kubectl("get", "configmap", kept)
	})
}

// Memory is the peak of rove's own process: for a save, its growth over what it held before.
func BenchmarkSnapshot(b *testing.B) {
	l := lab.New(b)
	postgres := stage.NewDatabase(l, dsn.PostgreSQL, "10.1.0.5").Start()
	server, filled := stage.NewNode(l, "server", "10.1.0.10").Start("server", "--disable-agent").Ready(), 0
	for _, objects := range []int{5000, 50000} {
		fill(server, filled, objects)
		filled = objects
		b.Run(fmt.Sprint(objects, "/save"), func(b *testing.B) {
			t, proc := figures{}, fmt.Sprintf("/proc/%d/", server.Process.PID())
			server.Run("sh", "-c", "echo 5 >"+proc+"clear_refs")
			before := peakMiB(server.Read(proc + "status"))
			for b.Loop() {
				began := time.Now()
				server.Run("rove", "snapshot", "save", "--output", snapshotFile)
				t.add("time", time.Since(began))
			}
			t.report(b)
			b.ReportMetric(peakMiB(server.Read(proc+"status"))-before, "more-MiB")
		})
		for _, kind := range []string{"etcd", "sqlite", "postgres"} {
			b.Run(fmt.Sprint(objects, "/restore-", kind), func(b *testing.B) {
				t, peak := figures{}, 0.0
				for i := 0; b.Loop(); i++ {
					name := fmt.Sprint(kind, objects, "-", i)
					n := stage.NewNode(l, name, "10.1.0.30")
					n.Write(snapshotFile, server.Read(snapshotFile))
					store := map[string]string{"sqlite": "sqlite://", "postgres": postgres.Endpoint(name)}[kind]
					began := time.Now()
					p := n.Host.Start(restoreCommand("--token", server.Token(), "--datastore-endpoint", store)...)
					for status := n.Path(fmt.Sprintf("/proc/%d/status", p.PID())); !p.Exited(); time.Sleep(10 * time.Millisecond) {
						text, _ := os.ReadFile(status)
						peak = max(peak, peakMiB(string(text)))
					}
					t.add("time", time.Since(began))
					has(b, p.Output(), "is now the only server")
					n.Crash()
				}
				t.report(b)
				b.ReportMetric(peak, "peak-MiB")
			})
		}
	}
}

func peakMiB(status string) (mebibytes float64) {
	_, rest, _ := strings.Cut(status, "VmHWM:")
	_, _ = fmt.Sscan(rest, &mebibytes)
	return mebibytes / 1024
}
