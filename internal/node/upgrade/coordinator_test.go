package upgrade

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/cluster/identity"
	"rove/internal/mesh"
	"rove/internal/mesh/meshtest"
	"rove/internal/mesh/report"
	"rove/internal/mesh/wire"
	"rove/internal/node/timeline"
	"rove/internal/node/upgrade/program"
	"rove/internal/node/upgrade/rollout"
	"rove/internal/store/datastore"
	"rove/internal/store/datastore/datastoretest"
)

// fleet is real installers and a real coordinator on one datastore. A restart only stays in its trial.
type fleet struct {
	observe.Signal
	*Coordinator
	t          *testing.T
	server     *datastoretest.Server
	installers map[string]*Installer
	calls      map[identity.ID]*wire.Mux[wire.None]
	restarts   chan string
	snapshots  int
}

func (*fleet) Describe(m cluster.Member) rollout.Target {
	return rollout.Target{ID: m.ID(), Name: m.Name, Role: m.Role, State: rollout.Waiting}
}

func (f *fleet) Reach(id identity.ID) (wire.Opener, bool) { return inProcess{f.calls[id]}, true }

func newFleet(t *testing.T, tweak func(*Installer)) *fleet {
	f := &fleet{t: t, server: datastoretest.NewServer(t), installers: map[string]*Installer{}, calls: map[identity.ID]*wire.Mux[wire.None]{}, restarts: make(chan string, 10)}
	leads := &observe.Value[bool]{}
	leads.Set(true)
	log := slog.New(slog.NewTextHandler(t.Output(), nil))
	f.Coordinator = &Coordinator{
		Rollout: datastore.NewPassingDoc[rollout.Rollout](f.server.Store, f.server.Docs.Record.Get(), "rollout"), Roster: f.server.Docs.Roster,
		Nodes: f, Leads: leads, Files: Files(f.server.Dir), Conditions: &health.Conditions{}, Log: log,
		History: timeline.Log{Dir: t.TempDir(), Logger: log},
		Snapshot: func(context.Context) ([]string, error) {
			f.snapshots++
			return []string{"snapshot"}, nil
		},
	}
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	for _, n := range []clustertest.Node{f.server.Node, f.server.Add("s2", cluster.Server), f.server.Add("a1", cluster.Agent)} {
		fine := func(context.Context) error { return nil }
		i := &Installer{
			Dir: datadir.Dir(t.TempDir()), Self: n.Member, Installed: filepath.Join(t.TempDir(), "rove"), Servers: f.Files, Ready: fine, Spare: fine, Log: log,
			Confirm: func(ctx context.Context, id string) error { return f.Confirm(ctx, id, n.ID()) },
			Restart: func(string) { f.restarts <- n.Name },
		}
		i.Running = i.Installed
		check(t, fsutil.Write(i.Installed, []byte(oldProgram), 0o755))
		tweak(i)
		f.installers[n.Name] = i
		f.calls[n.ID()] = &wire.Mux[wire.None]{}
		i.handle(f.calls[n.ID()])
		running.Go(func() { i.Run(ctx) })
	}
	t.Cleanup(func() {
		stop()
		running.Wait()
	})
	return f
}

// request uploads a build that describes itself, unless it is another node's.
func (f *fleet) request(brokenOn ...string) rollout.Request {
	description := This()
	description.Rove = "new"
	text, _ := json.Marshal(description)
	content := "#!/bin/sh\n"
	for _, name := range brokenOn {
		content += fmt.Sprintf("case $0 in %s/*) echo 'Illegal instruction' >&2; exit 1;; esac\n", filepath.Dir(f.installers[name].Installed))
	}
	content += fmt.Sprintf("echo '%s'\n", text)
	digester := cluster.NewDigester()
	fmt.Fprint(digester, content)
	check(f.t, f.Files.Put(digester.Blob(), strings.NewReader(content)))
	return rollout.Request{Files: []program.File{{Arch: runtime.GOARCH, Packed: digester.Blob(), Program: digester.Blob()}}, Timeout: time.Minute}
}

func (f *fleet) advance() {
	f.t.Helper()
	_, err := f.step(f.t.Context())
	check(f.t, err)
}

// until takes steps until the report has this text.
func (f *fleet) until(text string) {
	f.t.Helper()
	await(f.t, text, func() bool {
		f.advance()
		report, err := f.status(f.t.Context(), wire.None{})
		check(f.t, err)
		return strings.Contains(fmt.Sprint(report), text)
	})
}

// pass waits for a node to restart, which no other may do meanwhile, and has its trial pass.
func (f *fleet) pass(name string) {
	f.t.Helper()
	await(f.t, name+" to restart", func() bool {
		f.advance()
		return len(f.restarts) > 0
	})
	for range 3 {
		f.advance()
	}
	i := f.installers[name]
	staged, err := fsutil.Load[trial](trialFile(i.Dir))
	if got := <-f.restarts; got != name || len(f.restarts) > 0 || err != nil {
		f.t.Fatalf("want only %s to restart, got %s and %d more: %v", name, got, len(f.restarts), err)
	}
	check(f.t, errors.Join(binary(i.Installed).intact(staged.To.Program), staged.end(i.Dir, rollout.Passed, "")))
	i.trying.Set(rollout.Outcome{})
}

// told checks that the history has just these events, each by its beginning.
func (f *fleet) told(want ...string) {
	f.t.Helper()
	history, err := f.History.Events(0)
	check(f.t, err)
	if !slices.EqualFunc(history.Events, want, func(e report.Event, start string) bool { return strings.HasPrefix(e.Message, start) }) {
		f.t.Errorf("want the history %q, got %+v", want, history.Events)
	}
}

func TestARolloutFromStartToEnd(t *testing.T) {
	f := newFleet(t, func(*Installer) {})
	request := f.request()
	request.DryRun = true
	if report, err := f.start(t.Context(), request); err != nil || report.Stage != rollout.Planned || f.snapshots > 0 || f.Rollout.Get().ID != "" {
		t.Fatalf("a dry run: %+v, %v, with %d snapshots", report, err, f.snapshots)
	}
	request.DryRun = false
	first, err := f.start(t.Context(), request)
	check(t, err)
	f.until("restarting")
	if again, err := f.start(t.Context(), request); err != nil || again.ID != first.ID || f.snapshots != 1 {
		t.Errorf("the same command again: %+v, %v, with %d snapshots", again, err, f.snapshots)
	}
	if _, err := f.start(t.Context(), f.request("a1")); err == nil || !strings.Contains(err.Error(), "is under way") {
		t.Errorf("another build meanwhile: %v", err)
	}
	if !f.Wants(t.Context(), request.Files[0].Packed.Digest) {
		t.Error("the binary may be swept")
	}
	for _, name := range []string{"s1", "s2", "a1"} {
		f.pass(name)
	}
	f.until(string(rollout.Done))
	if f.hasWork() || f.Wants(t.Context(), request.Files[0].Packed.Digest) {
		t.Error("it has not ended")
	}
	f.told("the upgrade to rove new began", "the upgrade to rove new is done")
}

func TestNodesThatRefuse(t *testing.T) {
	f := newFleet(t, func(i *Installer) {
		i.Disabled = i.Self.Name == "s1"
		if i.Self.Name == "a1" {
			i.Installed = "/usr/bin/rove"
		}
	})
	request := f.request("s1")
	_, err := f.start(t.Context(), request)
	check(t, err)
	f.pass("s2")
	f.until("skipped it has the setting disable-upgrade")
	f.until("skipped /usr/bin/rove belongs to a package")
	way, _ := f.Reach(f.server.Node.ID())
	_, switchErr := switchMethod.Call(t.Context(), way, f.Rollout.Get().Order)
	if _, examineErr := examineMethod.Call(t.Context(), way, request.Files[0]); switchErr == nil || examineErr == nil {
		t.Errorf("a server that insists gets %v and %v", switchErr, examineErr)
	}
}

func TestABuildThatOneNodeCannotRunStopsTheRollout(t *testing.T) {
	f := newFleet(t, func(*Installer) {})
	_, err := f.start(t.Context(), f.request("s2"))
	check(t, err)
	f.pass("s1")
	f.until("s2 could not use the new build, and is unchanged: it does not run here: exit status 1: Illegal instruction")
	if f.hasWork() || len(f.restarts) > 0 || len(f.Conditions.List()) != 1 {
		t.Errorf("%d nodes restarted, and the conditions are %v", len(f.restarts), f.Conditions.List())
	}
	_, err = f.cancel(t.Context(), wire.None{})
	if f.hasWork() || err != nil || len(f.Conditions.List()) > 0 {
		t.Errorf("once it is given up: %v, %v", err, f.Conditions.List())
	}
	f.told("the upgrade to rove new began", "s2 could not use the new build", "the upgrade to rove new has stopped", "the upgrade to rove new was cancelled")
}

func TestAServerAsksAgainJustBeforeItRestarts(t *testing.T) {
	for name, meanwhile := range map[string]func(*fleet) error{
		"another server has gone": func(*fleet) error { return errors.New("quorum cannot spare it") },
		"it was cancelled": func(f *fleet) error {
			_, err := f.Rollout.Update(context.Background(), func(r rollout.Rollout) (rollout.Rollout, error) {
				r.Stopped = rollout.Cancelled
				return r, nil
			})
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, func(*Installer) {})
			_, err := f.start(t.Context(), f.request())
			check(t, err)
			r, err := f.Rollout.Update(t.Context(), func(r rollout.Rollout) (rollout.Rollout, error) {
				r.Targets = append([]rollout.Target{{ID: r.Targets[0].ID, State: rollout.Restarting}}, r.Targets[1:]...)
				return r, nil
			})
			check(t, err)
			i := f.installers["s1"]
			var needed error
			confirm := i.Confirm
			i.Confirm = func(ctx context.Context, id string) error {
				err := confirm(ctx, id)
				needed = meanwhile(f)
				return err
			}
			i.Spare = func(context.Context) error { return needed }
			i.takeTurn(t.Context(), r.Order)
			if len(f.restarts) > 0 || i.outcome().Phase != "" || fsutil.Exists(binary(i.Installed).staged()) {
				t.Errorf("%d restarts, and %+v", len(f.restarts), i.outcome())
			}
		})
	}
}

func TestARestoreForgetsTheRollout(t *testing.T) {
	f := newFleet(t, func(*Installer) {})
	_, err := f.start(t.Context(), f.request())
	check(t, err)
	record := f.server.Docs.Record.Get()
	record.Epoch++
	if r, err := datastore.NewPassingDoc[rollout.Rollout](f.server.Store, record, "rollout").Fetch(t.Context()); err != nil || r.ID != "" {
		t.Errorf("got %+v, %v", r, err)
	}
}

func TestOnlyAServerReachesAnInstaller(t *testing.T) {
	c := clustertest.New(t)
	nodes := []clustertest.Node{c.Add("s1", cluster.Server), c.Add("a1", cluster.Agent), c.Add("s2", cluster.Server)}
	dir := datadir.Dir(t.TempDir())
	meshtest.Linked(t, nodes, func(t *testing.T, meshes []*mesh.Mesh) {
		var links []*Links
		for n, m := range meshes {
			links = append(links, &Links{Mesh: m, Installer: &Installer{Dir: dir, Self: nodes[n].Member, Disabled: true}})
			links[n].ServeInstaller()
		}
		ask := func(from, to int) error {
			way, _ := links[from].Reach(nodes[to].ID())
			_, err := factsMethod.Call(t.Context(), way, rollout.Order{})
			return err
		}
		if down, up := ask(0, 1), ask(1, 0); down != nil || up == nil || !strings.Contains(up.Error(), "only a server") {
			t.Errorf("a server gets %v, and an agent %v", down, up)
		}
		check(t, links[0].OthersSteady(t.Context()))
		links[2].Installer.trying.Set(rollout.Outcome{Phase: rollout.Trying})
		if err := links[0].OthersSteady(t.Context()); err == nil {
			t.Error("a server may restart while another does")
		}
	})
}
