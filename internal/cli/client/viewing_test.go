package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spf13/cobra"

	"rove/internal/base/fault"
	"rove/internal/base/health"
	"rove/internal/cli/command"
	"rove/internal/cluster"
	"rove/internal/mesh/remote"
	"rove/internal/mesh/report"
	"rove/internal/mesh/wire"
)

// shed is the server s1, through which the server s2 answers, and the agent a1 does not. Its calls know which node is meant.
type shed struct{ calls wire.Mux[string] }

func newShed() *shed {
	s := &shed{}
	s.calls.Timeout = time.Hour
	addr := netip.MustParseAddr
	gives(s, remote.ListNodes, func(string, wire.None) []remote.Node {
		return []remote.Node{
			{Name: "a1", Role: cluster.Agent, Address: addr("10.0.0.3")},
			{Name: "s1", Role: cluster.Server, Address: addr("10.0.0.1"), Version: "v1", Self: true},
			{Name: "s2", Role: cluster.Server, Address: addr("10.0.0.2"), Version: "v2"},
		}
	})
	wire.HandleStream(&s.calls, remote.Reach, func(ctx context.Context, _, name string) (wire.None, func(net.Conn), error) {
		if name == "a1" {
			return wire.None{}, nil, errors.New("it has no link")
		}
		return wire.None{}, func(conn net.Conn) { s.calls.Serve(ctx, name, conn) }, nil
	})
	return s
}

func gives[Request, Response any](s *shed, method wire.Method[Request, Response], answer func(node string, _ Request) Response) {
	wire.Handle(&s.calls, method, func(_ context.Context, node string, r Request) (Response, error) { return answer(node, r), nil })
}

func (s *shed) Open(ctx context.Context) (net.Conn, error) {
	near, far := net.Pipe()
	go s.calls.Serve(ctx, "s1", far)
	return near, nil
}

// run returns a command's exit status, its output, and then its errors.
func (s *shed) run(ctx context.Context, line string) string {
	var stdout, stderr strings.Builder
	root := command.Root(Commands(func(*cobra.Command) func() (wire.Opener, bool) {
		return func() (wire.Opener, bool) { return s, true }
	})...)
	root.SetOut(&stdout)
	root.SetErr(&stderr)
	root.SetArgs(strings.Fields(line))
	err := root.ExecuteContext(ctx)
	if err != nil && !errors.Is(err, command.ErrReported) {
		fmt.Fprint(&stderr, err)
	}
	return fmt.Sprintf("exit %d\n%s--\n%s", fault.ExitStatus(err), &stdout, &stderr)
}

func holds(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func TestStatusOfAllNamesTheSilentAndTellsEachProblemOnce(t *testing.T) {
	s := newShed()
	gives(s, report.GetStatus, func(node string, _ wire.None) report.Status {
		return report.Status{
			Ready: node == "s1", Cluster: "c1", Datastore: &report.Datastore{Kind: "etcd"},
			Peers:      []report.Peer{{Path: &report.Path{Backend: cluster.VXLAN}}, {Path: &report.Path{Backend: cluster.VXLAN}, State: report.Lost}},
			Conditions: []health.Condition{health.New(health.PeerLost, "a1", "a1 is \x1b[2Jlost")},
		}
	})
	holds(t, s.run(t.Context(), "status --all"), `exit 1
Cluster    c1: 1 of 3 nodes ready
Datastore  etcd, with no quorum

NODE  ROLE    ADDRESS   VERSION  STATE      PODS' PATHS
a1    agent   10.0.0.3  -        no answer  -
s1    server  10.0.0.1  v1       ready      1 vxlan
s2    server  10.0.0.2  v2       not ready  1 vxlan

 ! a1 did not answer: it has no link
 ! s1, s2: a1 is �[2Jlost
   → start it`, "rove node remove a1\n--")
	holds(t, s.run(t.Context(), "status --all -o json"), "exit 1", `"error": "it has no link"`, `"ready": true`)
	holds(t, s.run(t.Context(), "status"), "exit 0")
	holds(t, s.run(t.Context(), "status --node s2"), "exit 1", "not ready")
	holds(t, s.run(t.Context(), "status --node s2 --all"), "exit 2")
}

func TestWatchWritesOnlyChangesAndOutlastsAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, began := newShed(), time.Now()
		wire.Handle(&s.calls, report.GetStatus, func(context.Context, string, wire.None) (report.Status, error) {
			minute := time.Since(began) / time.Minute
			return report.Status{Ready: minute > 0}, map[time.Duration]error{1: errors.New("away")}[minute]
		})
		ctx, cancel := context.WithTimeout(t.Context(), 181*time.Second)
		defer cancel()
		got := s.run(ctx, "status --watch")
		holds(t, got, "exit 0", ": not ready", " ! away", ": ready")
		if strings.Count(got, "Since") != 3 {
			t.Errorf("got:\n%s", got)
		}
	})
}

func TestDoctorOfAll(t *testing.T) {
	s := newShed()
	gives(s, report.Diagnose, func(node string, _ wire.None) report.Diagnosis {
		return map[string]report.Diagnosis{"s2": {Findings: []report.Finding{{Code: "disk-full", Cause: "no room", Remedy: "make some"}}}}[node]
	})
	holds(t, s.run(t.Context(), "doctor --all"), "exit 1", "a1 did not answer", " ! s2: disk-full: no room\n   → make some", "or pods on s1\n", "Examining 3 nodes")
	holds(t, s.run(t.Context(), "doctor --node s1"), "exit 0", "Nothing is wrong")
}

func TestFollowingALogGoesOnWhereItBroke(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newShed()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var calls atomic.Int64
		wire.Handle(&s.calls, report.ReadLog, func(_ context.Context, node string, r report.LogRequest) (report.LogPiece, error) {
			switch calls.Add(1) {
			case 2, 3:
				return report.LogPiece{}, errors.New("moving")
			case 5:
				cancel()
			}
			r.From.Offset++
			return report.LogPiece{Lines: []string{fmt.Sprint(node, " ", r.Component, " ", r.From.Offset)}, Next: r.From}, nil
		})
		if got := s.run(ctx, "logs etcd --node s2 -f"); got != "exit 0\ns2 etcd 1\ns2 etcd 2\n--\nwarning: moving; trying again\n" {
			t.Errorf("got:\n%s", got)
		}
		holds(t, s.run(t.Context(), "logs etcd -o json"), `{"line":"s1 etcd 1"}`)
		holds(t, s.run(t.Context(), "logs etcd --node a1 -f"), "exit 1", "no link")
	})
}

func TestSnapshotsOfEveryServer(t *testing.T) {
	s := newShed()
	gives(s, report.GetSnapshots, func(string, wire.None) []report.Snapshot {
		return []report.Snapshot{{Name: "own", Location: "/d/own"}, {Name: "shared", Location: "s3://b/shared"}}
	})
	got := s.run(t.Context(), "snapshot list")
	holds(t, got, "exit 0", "s1\n", "s2\n")
	if strings.Count(got, "/d/own") != 2 || strings.Count(got, "s3://") != 1 || strings.Contains(got, "a1") {
		t.Errorf("got:\n%s", got)
	}
}

func TestHistoryIsFiltered(t *testing.T) {
	s, now := newShed(), time.Now()
	gives(s, report.GetEvents, func(node string, _ time.Duration) report.Events {
		return report.Events{Node: node, Now: time.Now(), Events: []report.Event{
			{Time: now, Kind: report.Outage, Subject: "a1", Message: "lost a1", Trouble: true}, {Time: now, Kind: report.Move, Subject: node, Message: node + " moved"},
		}}
	})
	holds(t, s.run(t.Context(), "history"), "exit 0", "s1,s2    outage  ! lost a1", "s2 moved", "--\nwarning: a1 did not answer")
	holds(t, s.run(t.Context(), "history --kind mvoe"), "exit 2", "they are: move")
	for _, line := range []string{"history --node a1", "history --kind outage", "history --local"} {
		if got := s.run(t.Context(), line); strings.Contains(got, "s2 moved") || !strings.Contains(got, "lost a1") {
			t.Errorf("%s: got:\n%s", line, got)
		}
	}
}
