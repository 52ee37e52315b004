package etcd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/base/health"
	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/mesh"
	"rove/internal/mesh/link"
	"rove/internal/mesh/meshtest"
	"rove/internal/mesh/wire"
	"rove/internal/store/etcd/history"
)

// goOn has the servers note an index, and tell each other.
func goOn(servers []*server, index uint64) {
	for _, s := range servers {
		s.must(s.journal.note(index, serverIDs(s.Docs.Roster.Get()), 0))
	}
	for _, s := range servers {
		s.must(s.guard(s.t.Context()))
	}
}

// wentBack returns servers that have quorum, but for the last, whose disk was put back within one start.
func wentBack(servers []*server) (stale *server) {
	for _, s := range servers {
		s.giveData()
		s.serveHistory()
		s.quorum.Set(true)
	}
	stale = servers[len(servers)-1]
	goOn(servers, 100)
	copied, err := os.ReadFile(stale.journal.path())
	stale.must(err)
	goOn(servers, 200)
	stale.must(os.WriteFile(stale.journal.path(), copied, 0o600))
	stale.journal.load()
	stale.quorum.Set(false)
	return stale
}

func TestAStaleServerIsKeptApartAndYields(t *testing.T) {
	withServers(t, 3, func(t *testing.T, servers []*server) {
		stale, s1, s2 := wentBack(servers), servers[0], servers[1]
		dir := stale.Node.DataDir
		if !s1.admits(t.Context(), s2.journal.self) || s1.admits(t.Context(), stale.journal.self) || stale.admits(t.Context(), s1.journal.self) {
			t.Fatal("only the etcds of s1 and s2 should meet")
		}
		answer := errors.New("etcd would have no quorum without it")
		for _, s := range servers[:2] {
			wire.Handle(&s.Mesh.Calls, readmitMethod, func(context.Context, *link.Link, wire.None) (cluster.Roster, error) {
				return s.Docs.Roster.Get(), answer
			})
		}
		if err := stale.guard(t.Context()); err == nil || len(stale.restarts) > 0 || fsutil.Exists(dir.Yielding()) {
			t.Fatalf("it gives way though it is needed: %v", err)
		}
		if got := stale.Conditions.List(); len(got) != 2 || got[0].Code != health.WentBack {
			t.Errorf("its conditions are %v", got)
		}

		answer = nil
		stale.must(stale.guard(t.Context()))
		if len(stale.restarts) != 1 || !HasData(dir) {
			t.Fatalf("it should restart before its data is moved: %v", stale.restarts)
		}
		stale.must(fsutil.Save(dir.Record(), stale.Docs.Record.Get()))
		folder, err := FinishYielding(dir)
		stale.must(err)
		if HasData(dir) || !fsutil.Exists(folder+"/etcd/member/wal/0.wal") || !fsutil.Exists(folder+"/record.json") || !fsutil.Exists(dir.Record()) {
			t.Errorf("the data should be in %s, and the record in both places", folder)
		}
		if again, err := FinishYielding(dir); again != "" || err != nil {
			t.Errorf("the next start sets aside %q: %v", again, err)
		}

		stale.journal.load()
		if !s1.admits(t.Context(), stale.journal.self) || !stale.admits(t.Context(), s1.journal.self) {
			t.Fatal("with no data it should be let in")
		}
		stale.giveData()
		stale.must(stale.journal.renew())
		s1.must(s1.guard(t.Context()))
		if got := s1.Conditions.List(); len(got) > 0 || len(s1.restarts) > 0 {
			t.Errorf("once it votes again, s1 has %v", got)
		}
	})
}

func TestOneOfTwoCatchesUpAndKeepsItsData(t *testing.T) {
	withServers(t, 2, func(t *testing.T, servers []*server) {
		stale := wentBack(servers)
		servers[0].quorum.Set(false)
		stale.must(stale.guard(t.Context()))
		if len(stale.restarts) > 0 || len(stale.said) != 1 || !servers[0].admits(t.Context(), stale.journal.self) {
			t.Errorf("it restarts for %v, and says %v", stale.restarts, stale.said)
		}
	})
}

func TestEtcdsOwnWordCountsAsForgetting(t *testing.T) {
	withServers(t, 1, func(t *testing.T, servers []*server) {
		s := servers[0]
		s.Process = &fakeProcess{"panic: tocommit(90) is out of range [lastIndex(80)]. Was the raft log corrupted, truncated, or lost?"}
		if !s.report().Forgot {
			t.Error("it does not report that")
		}
	})
}

func TestAnAgentRestartsOnlyOnceEveryServerWentBack(t *testing.T) {
	c := clustertest.New(t)
	nodes := []clustertest.Node{c.Add("s1", cluster.Server), c.Add("s2", cluster.Server), c.Add("agent", cluster.Agent)}
	meshtest.Linked(t, nodes, func(t *testing.T, meshes []*mesh.Mesh) {
		servers := []*server{newServer(t, c, meshes[0]), newServer(t, c, meshes[1])}
		for _, s := range servers {
			s.giveData()
			s.serveHistory()
			s.Mesh.Serving.Set(true)
		}
		synctest.Wait()
		restarts := 0
		w := &Witness{Mesh: meshes[2], Restart: func(string) { restarts++ }}
		goOn(servers, 100)
		copies := []history.History{servers[0].journal.get(), servers[1].journal.get()}
		goOn(servers, 200)
		for i, want := range []int{0, 0, 1} {
			if i > 0 {
				servers[i-1].must(servers[i-1].journal.save(copies[i-1]))
			}
			servers[0].must(w.look(t.Context(), nil))
			if restarts != want {
				t.Fatalf("with %d servers put back, it restarted %d times", i, restarts)
			}
		}
		if said := slices.Concat(servers[0].said, servers[1].said); len(said) != 1 || !strings.Contains(said[0], "agent has seen it further on") {
			t.Errorf("the servers say %v", said)
		}
	})
}

func TestSetAsideResumesAfterACrash(t *testing.T) {
	dir, at := datadir.Dir(t.TempDir()), time.Date(2026, 5, 1, 12, 0, 0, 0, time.UTC)
	wal := filepath.Join(dir.EtcdMember(), "wal", "0.wal")
	// It was copied to another file system, and the original is still there.
	kept := string(dir) + "/server-until-20260501-120000/etcd/member/wal/0.wal"
	for _, path := range []string{wal, kept} {
		if err := fsutil.Write(path, []byte("entries"), fsutil.Private); err != nil {
			t.Fatal(err)
		}
	}
	for range 2 {
		if _, err := SetAside(dir, at); err != nil || HasData(dir) || !fsutil.Exists(kept) || !fsutil.Exists(dir.Etcd()) {
			t.Fatalf("got %v; there is data in use: %v", err, HasData(dir))
		}
	}
}

// answersLate has a server's next report overtaken: meanwhile runs after that was made, and before it arrives.
func (s *server) answersLate(meanwhile func()) {
	var asked atomic.Bool
	wire.Handle(&s.Mesh.Calls, historyMethod, func(context.Context, *link.Link, wire.None) (history.Report, error) {
		report := s.report()
		if !asked.Swap(true) {
			meanwhile()
		}
		return report, nil
	})
}

func TestAnOvertakenReportSetsNobodyApart(t *testing.T) {
	withServers(t, 3, func(t *testing.T, servers []*server) {
		for _, s := range servers {
			s.giveData()
			s.serveHistory()
			s.quorum.Set(true)
			wire.Handle(&s.Mesh.Calls, readmitMethod, func(context.Context, *link.Link, wire.None) (cluster.Roster, error) {
				return s.Docs.Roster.Get(), nil
			})
		}
		goOn(servers, 100)
		s1, s2 := servers[0], servers[1]
		s1.quorum.Set(false) // it has just started
		index := uint64(100)
		bothGoOn := func() {
			index++
			for _, s := range []*server{s1, s2} {
				if err := s.journal.note(index, serverIDs(s.Docs.Roster.Get()), 0); err != nil {
					t.Error(err)
				}
			}
			s1.admits(t.Context(), s2.journal.self)
		}
		s2.answersLate(bothGoOn)
		s1.must(s1.guard(t.Context()))
		if len(s1.apart.Get()) > 0 || len(s1.restarts) > 0 {
			t.Errorf("s1 has %v, and restarts for %q", s1.Conditions.List(), s1.restarts)
		}
		s2.answersLate(bothGoOn)
		if !s1.admits(t.Context(), s2.journal.self) {
			t.Error("s1 refuses the etcd of s2")
		}
	})
}

func TestALearnerPromotedJustBeforeACrashIsNotBehind(t *testing.T) {
	withServers(t, 2, func(t *testing.T, servers []*server) {
		s1, s2 := servers[0], servers[1]
		for _, s := range servers {
			s.giveData()
			s.serveHistory()
		}
		for run := range 70 {
			s2.journal.run = fmt.Sprint(run)
			s2.must(s2.journal.note(100, serverIDs(s2.Docs.Roster.Get()), 0))
		}
		s1.must(s1.guard(t.Context()))

		s2.must(Discard(s2.Node.DataDir))
		s2.journal.load()
		s2.must(fsutil.Save(s2.Node.DataDir.EtcdSeat(), seat{7}))
		s2.giveData()
		if !s2.admits(t.Context(), s1.journal.self) {
			t.Fatal("the learner refuses its leader")
		}
		s2.journal.load() // the crash
		s2.must(s2.journal.renew())
		s2.must(fsutil.Remove(s2.Node.DataDir.EtcdSeat()))
		if got := s2.report().Relate(s1.report()); got != history.Together {
			t.Errorf("it is %s", got)
		}
	})
}

func TestAnAgentDoesNotRestartForARestore(t *testing.T) {
	c := clustertest.New(t)
	agent := c.Add("agent", cluster.Agent)
	c.Epoch++
	meshtest.Linked(t, []clustertest.Node{c.Add("s1", cluster.Server), agent}, func(t *testing.T, meshes []*mesh.Mesh) {
		s := newServer(t, c, meshes[0])
		s.giveData()
		s.serveHistory()
		s.Mesh.Serving.Set(true)
		synctest.Wait()
		goOn([]*server{s}, 5)
		w := &Witness{Mesh: meshes[1], Restart: func(why string) { t.Error(why) }}
		w.seen = history.History{}.Note(s.journal.self, "before the restore", 100)
		s.must(w.look(t.Context(), nil))
	})
}

func TestSetAsideLeavesNoSecondCopyAfterACrash(t *testing.T) {
	dir, at := datadir.Dir(t.TempDir()), time.Date(2026, 5, 1, 12, 0, 0, 0, time.UTC)
	// It was copied to another file system, and the original was being deleted.
	kept := dir.SetAside(at) + "/etcd/member/wal/0.wal"
	if err := fsutil.WriteAll(map[string][]byte{kept: nil, dir.EtcdMember() + ".moved/wal/0.wal": nil}); err != nil {
		t.Fatal(err)
	}
	if _, err := SetAside(dir, at); err != nil {
		t.Fatal(err)
	}
	if left, _ := os.ReadDir(dir.Etcd()); len(left) > 0 || !fsutil.Exists(kept) {
		t.Errorf("etcd's folder has %v", left)
	}
}

func TestARestoreOverrulesADecisionToYield(t *testing.T) {
	for name, restore := range map[string]func(*server) error{
		"finished": func(s *server) error {
			record := s.Docs.Record.Get()
			record.Epoch++
			return fsutil.Save(s.Node.DataDir.Record(), record)
		},
		"interrupted":       func(s *server) error { return fsutil.Write(s.Node.DataDir.Restoring(), nil, fsutil.Private) },
		"interrupted reset": func(s *server) error { return fsutil.Write(s.Node.DataDir.ResetMarker(), nil, fsutil.Private) },
	} {
		t.Run(name, func(t *testing.T) {
			withServers(t, 2, func(t *testing.T, servers []*server) {
				s, peer := servers[0], servers[1]
				dir := s.Node.DataDir
				s.giveData()
				wire.Handle(&peer.Mesh.Calls, readmitMethod, func(context.Context, *link.Link, wire.None) (cluster.Roster, error) {
					return peer.Docs.Roster.Get(), nil
				})
				s.must(s.yield(t.Context(), peer.journal.self, "s2"))
				s.must(restore(s))
				if folder, err := FinishYielding(dir); err != nil || !HasData(dir) || fsutil.Exists(dir.Yielding()) {
					t.Errorf("the next start sets the data aside in %q: %v", folder, err)
				}
			})
		})
	}
}
