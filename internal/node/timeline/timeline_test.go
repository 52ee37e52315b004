package timeline

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"rove/internal/base/health"
	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/mesh"
	"rove/internal/mesh/meshtest"
	"rove/internal/mesh/report"
)

var midnight = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

// night shows a tracker one scene, second by second.
type night struct {
	t *testing.T
	scene
	tracker *tracker
	second  int
}

func newNight(t *testing.T) *night {
	n := &night{t: t, tracker: newTracker(nil), scene: scene{
		self:   node{id: "1", name: "s1", server: true, address: netip.MustParseAddr("10.0.0.1"), version: "v1"},
		peers:  []node{{id: "2", name: "a1", address: netip.MustParseAddr("10.0.0.2"), version: "v1", linked: true, path: "vxlan"}},
		leader: "s1",
	}}
	n.passes(5, "")
	return n
}

func (n *night) pass(seconds int) (told []string) {
	for range seconds {
		for _, e := range n.tracker.see(midnight.Add(time.Duration(n.second)*time.Second), n.facts()) {
			told = append(told, fmt.Sprintf("%.0f %s", e.Time.Sub(midnight).Seconds(), e.Message))
		}
		n.second++
	}
	return told
}

func (n *night) passes(seconds int, want string) {
	n.t.Helper()
	if got := strings.Join(n.pass(seconds), "; "); got != want {
		n.t.Errorf("got %q, want %q", got, want)
	}
}

func TestChangesAreToldWithTheTimeAtWhichTheyBegan(t *testing.T) {
	n := newNight(t)
	a1 := &n.peers[0]
	a1.linked = false
	n.passes(1, "")
	a1.linked = true
	a1.address = netip.MustParseAddr("10.0.0.3")
	n.passes(4, "6 a1 moved from 10.0.0.2 to 10.0.0.3")
	a1.linked = false
	a1.path = ""
	n.leader = NoLeader
	n.passes(10, "10 etcd has no leader; 10 lost the link to a1")
	a1.linked = true
	a1.version = "v2"
	n.leader = "s2"
	n.passes(1, "20 a1 went from rove v1 to v2; 20 s2 now leads etcd; 20 the link to a1 is back")
	a1.path = "wireguard, direct"
	n.passes(9, "21 pods' path to a1 is now wireguard, direct (was vxlan)")
	n.self.address = netip.Addr{}
	n.passes(5, "")
}

func TestWhatChangedWhileRoveWasOffIsTold(t *testing.T) {
	n, c := newNight(t), clustertest.New(t)
	a1 := c.Add("a1", cluster.Agent).ID()
	n.roster = c.Roster.Entries
	n.passes(1, "5 a1 ("+a1.Short()+") joined as an agent")

	n.tracker = newTracker(n.tracker.memory())
	n.roster = nil
	n.self.address = netip.MustParseAddr("10.0.9.1")
	n.epoch++
	n.peers[0].linked = false
	n.peers[0].awaited = true
	n.passes(9, "6 a1 ("+a1.Short()+") was removed; 6 s1 moved from 10.0.0.1 to 10.0.9.1; 6 the cluster was restored or reset")
}

func TestOnlyConditionsThatLastAreTold(t *testing.T) {
	n := newNight(t)
	n.conditions = []health.Condition{health.New(health.API, "", "not ready")}
	n.passes(5, "")
	n.conditions = []health.Condition{health.New(health.Datastore, "", "silent\nmore"), n.conditions[0], health.New(health.PeerLost, "a1", "lost")}
	n.passes(20, "10 datastore: silent")
	n.conditions = []health.Condition{health.New(health.ComponentFailed, "etcd", "etcd failed: killed")}
	n.passes(1, "30 component-failed etcd: etcd failed: killed; 30 resolved: datastore")
}

func TestAFlappingLinkDoesNotFillTheHistory(t *testing.T) {
	n := newNight(t)
	var told []string
	for range 300 {
		n.peers[0].linked = !n.peers[0].linked
		told = append(told, n.pass(10)...)
	}
	if len(told) > flapping {
		t.Errorf("%d events", len(told))
	}
	told = append(told, n.pass(600)...)
	if last := told[len(told)-1]; !strings.HasSuffix(last, "is back") {
		t.Errorf("the last word is %q", last)
	}
}

func newLog(t *testing.T) Log {
	return Log{Dir: t.TempDir(), Logger: slog.New(slog.NewTextHandler(t.Output(), nil))}
}

func messages(t *testing.T, l Log, within time.Duration) (all []string) {
	t.Helper()
	answer, err := l.Events(within)
	if err != nil {
		t.Fatal(err)
	}
	for _, e := range answer.Events {
		all = append(all, e.Message)
	}
	return all
}

func TestTheLogIsBoundedAndKeepsTheNewest(t *testing.T) {
	l := newLog(t)
	for batch := range 40 {
		events := make([]report.Event, 100)
		for i := range events {
			events[i].Message = fmt.Sprint(100*batch+i, " ", strings.Repeat("x", 1000))
		}
		l.Add(events...)
	}
	kept := messages(t, l, 0)
	if size := len(strings.Join(kept, "")); size > 2*fileSize || size < fileSize/2 {
		t.Errorf("it holds %d bytes", size)
	}
	for i, message := range kept {
		if !strings.HasPrefix(message, fmt.Sprint(4000-len(kept)+i, " ")) {
			t.Fatalf("event %d of %d is %.20s", i, len(kept), message)
		}
	}
}

func TestATornLineCostsOnlyItself(t *testing.T) {
	l := newLog(t)
	if err := os.WriteFile(filepath.Join(l.Dir, newerFile), []byte(`{"time":"2020-01-01T00:00:00Z","message":"old"}`+"\n"+`{"time":"20`), 0o600); err != nil {
		t.Fatal(err)
	}
	l.Note(report.Move, "", "new")
	l.Add(report.Event{Time: time.Unix(5, 0), Message: "with no clock"})
	if got := fmt.Sprint(messages(t, l, 0), messages(t, l, time.Hour)); got != "[old new with no clock] [new with no clock]" {
		t.Errorf("got %s", got)
	}
}

func TestAStartSaysHowTheLastRunEnded(t *testing.T) {
	for want, last := range map[string]memory{
		"on s1":       {Boot: "this"},
		"a reboot":    {Boot: "last"},
		"a power cut": {Boot: "last", Running: true},
		"was killed":  {Boot: "this", Running: true},
	} {
		if e := last.start("s1", "this"); !strings.HasSuffix(e.Message, want) || e.Trouble != last.Running {
			t.Errorf("%+v: got %+v", last, e)
		}
	}
}

func TestARecorderRemembersItsLastRun(t *testing.T) {
	c, l := clustertest.New(t), newLog(t)
	meshtest.Linked(t, []clustertest.Node{c.Add("s1", cluster.Server), c.Add("a1", cluster.Agent)}, func(t *testing.T, meshes []*mesh.Mesh) {
		for _, boot := range []string{"first", "second"} {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			(&Recorder{Log: l, Mesh: meshes[0], Conditions: &health.Conditions{}, Boot: boot}).Run(ctx)
			cancel()
		}
	})
	got := messages(t, l, 0)
	if len(got) != 4 || !strings.HasSuffix(got[0], "started on s1") || got[1] != "rove stopped on s1" || !strings.HasSuffix(got[2], "after a reboot") {
		t.Errorf("got %q", got)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte("{\"time\":\"20\x00\x00"))
	f.Fuzz(func(t *testing.T, damage []byte) {
		events := parse(append(damage, "\n"+`{"message":"whole"}`+"\n"...))
		if len(events) == 0 || events[len(events)-1].Message != "whole" {
			t.Errorf("got %+v", events)
		}
	})
}
