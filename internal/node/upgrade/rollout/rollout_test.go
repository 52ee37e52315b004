package rollout

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"rove/internal/base/version"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/node/upgrade/program"
)

func build(rove string, minor int) program.Description {
	return program.Description{Build: version.Build{Rove: rove, Kubernetes: fmt.Sprintf("v1.%d.0", minor)}, Format: 1}
}

func file(arch string) program.File {
	return program.File{Arch: arch, Packed: cluster.Blob{Size: 100}, Program: cluster.Blob{Digest: cluster.Digest("new " + arch)}}
}

// machine is a node, which does what an installer and a guard would.
type machine struct {
	Facts
	off bool
	// restarting counts down the ticks of a trial.
	restarting int
}

type world struct {
	order    Order
	machines []*machine
	// broken is an architecture on which the new build fails.
	broken string
}

// newWorld takes names such as s1 for servers and a1 for agents. One that ends in "arm" is arm64.
func newWorld(names string) *world {
	w := &world{order: Order{ID: "r1", Build: build("new", 37), Files: []program.File{file("amd64"), file("arm64")}}}
	for name := range strings.FieldsSeq(names) {
		f := Facts{ID: identity.ID(name), Role: cluster.Agent, Arch: "amd64", Build: build("old", 37), Program: "old", Lacks: true}
		if name[0] == 's' {
			f.Role = cluster.Server
		}
		if strings.HasSuffix(name, "arm") {
			f.Arch = "arm64"
		}
		w.machines = append(w.machines, &machine{Facts: f})
	}
	return w
}

func (w *world) get(name string) *machine {
	return w.machines[slices.IndexFunc(w.machines, func(m *machine) bool { return string(m.ID) == name })]
}

func (w *world) targets() (targets []Target) {
	for _, m := range w.machines {
		targets = append(targets, Target{ID: m.ID, Name: string(m.ID), Role: m.Role, Arch: m.Arch, From: m.Build.Build, State: Waiting})
	}
	return targets
}

func (w *world) look() Sights {
	servers, down := 0, 0
	for _, m := range w.machines {
		if m.Role == cluster.Server {
			servers++
			if m.off || m.restarting > 0 {
				down++
			}
		}
	}
	seen := Sights{}
	for _, m := range w.machines {
		facts := m.Facts
		if m.Role == cluster.Server && down > 0 && servers-down-1 <= servers/2 {
			facts.Needed = "quorum cannot spare it"
		}
		// A node is silent in the first part of its restart.
		if !m.off && m.restarting < 3 {
			seen[m.ID] = Sight{Facts: facts}
		}
	}
	return seen
}

func (w *world) plan(t *testing.T) Rollout {
	t.Helper()
	r, err := Plan(w.order, w.targets(), w.look())
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func (w *world) tick(r Rollout) Rollout {
	seen := w.look()
	r = r.Next(seen)
	for _, t := range r.Targets {
		m := w.get(t.Name)
		switch step, due := r.Step(t, seen[t.ID]); {
		case m.off:
		case m.restarting > 0:
			w.advance(m)
		case due && step == Fetch:
			m.Lacks = false
		case due:
			m.restarting = 4
			m.Trial = Outcome{Rollout: r.ID, Phase: Trying}
		}
	}
	return r
}

func (w *world) advance(m *machine) {
	m.restarting--
	switch {
	case m.restarting > 0:
	case m.Arch == w.broken:
		m.Trial = Outcome{Rollout: m.Trial.Rollout, Phase: RolledBack, Reason: "it crashed"}
	default:
		m.Trial.Phase = Passed
		m.Build = w.order.Build
		m.Program = file(m.Arch).Program.Digest
	}
}

func (w *world) run(r Rollout) Rollout {
	for range 200 {
		r = w.tick(r)
	}
	return r
}

func (w *world) expect(t *testing.T, r Rollout, stage Stage, want string, details ...string) {
	t.Helper()
	report := r.Report(w.look())
	var got []string
	for _, n := range report.Nodes {
		got = append(got, n.Name+"="+string(n.State))
	}
	if report.Stage != stage || strings.Join(got, " ") != want {
		t.Errorf("want %s with %s, got %+v", stage, want, report)
	}
	for _, detail := range details {
		if !strings.Contains(fmt.Sprint(report), detail) {
			t.Errorf("want %q in %+v", detail, report)
		}
	}
}

func TestNodesComeAndGo(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		w := newWorld([]string{"s1 a1", "s1 s2 a1", "s1 s2 s3 a1 a2 a3arm a4arm", "s1 s2arm s3 s4 s5 a1 a2 a3 a4 a5 a6 a7 a8 a9 a10 a11 a12"}[seed%4])
		w.broken = []string{"", "", "amd64", "arm64", ""}[seed%5]
		r := w.plan(t)
		for range 150 {
			if m := w.machines[random.IntN(len(w.machines))]; random.IntN(4) == 0 || m.off {
				m.off = !m.off
			}
			r = w.tick(r)
			w.checkTurns(t, seed)
		}
		for _, m := range w.machines {
			m.off = false
		}
		r = w.run(r)
		hurt := slices.DeleteFunc(slices.Clone(w.machines), func(m *machine) bool { return m.Trial.Phase != RolledBack })
		affected := slices.ContainsFunc(w.machines, func(m *machine) bool { return m.Arch == w.broken })
		// A server that comes back does not wait for an agent's trial.
		if stage := r.Report(w.look()).Stage; affected && (stage != Stopped || len(hurt) == 0 || len(hurt) > 2) || !affected && stage != Done {
			t.Fatalf("seed %d: %d nodes failed, and it ends as %+v", seed, len(hurt), r.Report(w.look()))
		}
	}
}

func (w *world) checkTurns(t *testing.T, seed uint64) {
	t.Helper()
	restarting, upgraded := map[cluster.Role]int{}, map[cluster.Role]int{}
	for _, m := range w.machines {
		if m.restarting > 0 {
			restarting[m.Role]++
		}
		if m.Trial.Phase == Passed {
			upgraded[m.Role]++
		}
	}
	if restarting[cluster.Server] > 1 || restarting[cluster.Agent] > agentsAtOnce || restarting[cluster.Agent] > 0 && upgraded[cluster.Server] == 0 {
		t.Fatalf("seed %d: %v are restarting, and %v upgraded", seed, restarting, upgraded)
	}
}

func TestABadBuildCostsOneNode(t *testing.T) {
	w := newWorld("s1 s2 s3 a1 a2arm a3arm")
	w.broken = "arm64"
	w.expect(t, w.run(w.plan(t)), Stopped, "s1=upgraded s2=upgraded s3=upgraded a1=upgraded a2arm=failed a3arm=waiting", "a2arm went back to its old build: it crashed")
}

func TestQuorumIsKept(t *testing.T) {
	w := newWorld("s1 s2 s3 a1")
	w.get("s3").off = true
	r := w.run(w.plan(t))
	w.expect(t, r, Blocked, "s1=waiting s2=waiting s3=waiting a1=waiting", "quorum cannot spare it", "servers go first", "[s3]")
	w.get("s3").off = false
	w.expect(t, w.run(r), Done, "s1=upgraded s2=upgraded s3=upgraded a1=upgraded")
}

func TestAgentsWaitForAServerThatIsOffOnlyIfTheyWouldLoseIt(t *testing.T) {
	for minor, agent := range map[int]State{37: Upgraded, 38: Waiting} {
		w := newWorld("s1 s2 s3 s4 s5 a1")
		w.order.Build = build("new", minor)
		w.get("s5").off = true
		w.expect(t, w.run(w.plan(t)), Blocked, "s1=upgraded s2=upgraded s3=upgraded s4=upgraded s5=waiting a1="+string(agent))
	}
}

func TestAgentsDoNotOvertakeAServerThatTurnsOutToStay(t *testing.T) {
	w := newWorld("s1 s2 s3 s4 s5 a1")
	w.order.Build = build("new", 38)
	w.get("s5").off = true
	w.get("s5").Refusal = "a package owns it"
	r := w.run(w.plan(t))
	const upgraded = "s1=upgraded s2=upgraded s3=upgraded s4=upgraded s5=skipped "
	removed := r.Next(Sights{"s5": {Gone: true}})
	w.get("s5").off = false
	w.expect(t, w.run(r), Blocked, upgraded+"a1=waiting", "the server s5 would refuse it")
	w.expect(t, w.run(removed), Done, upgraded+"a1=upgraded")
}

func TestAnAgentCannotStopTheServersUpgrade(t *testing.T) {
	w := newWorld("s1 s2 s3 a1")
	w.get("a1").Trial = Outcome{Rollout: w.order.ID, Phase: RolledBack}
	w.expect(t, w.run(w.plan(t)), Done, "s1=upgraded s2=upgraded s3=upgraded a1=upgraded")
}

func TestANodeThatDiesInItsTurnHoldsUpTheRest(t *testing.T) {
	w := newWorld("s1 s2 s3 s4 s5")
	r := w.tick(w.tick(w.plan(t)))
	w.get("s1").off = true
	r = w.run(r)
	w.expect(t, r, Blocked, "s1=restarting s2=waiting s3=waiting s4=waiting s5=waiting", "it is s1's turn")
	if r = r.Next(Sights{"s1": {Gone: true}}); r.Targets[0].State != Skipped {
		t.Errorf("once it is removed: %+v", r.Targets[0])
	}
}

func TestANodeThatWasUpgradedByHandIsLeftAlone(t *testing.T) {
	w := newWorld("s1 a1 a2")
	w.get("a1").off = true
	w.get("a2").Refusal = "it has the setting"
	r := w.run(w.plan(t))
	w.get("a1").off = false
	w.get("a1").Build = build("newer", 37)
	w.expect(t, w.run(r), Done, "s1=upgraded a1=skipped a2=skipped", "rove newer by other means", "it has the setting")
}

func TestCancellingGivesNoFurtherTurn(t *testing.T) {
	w := newWorld("s1 s2 s3")
	r := w.tick(w.tick(w.plan(t)))
	r.Stopped = Cancelled
	if r.HasTurn("r1", "s1") {
		t.Error("a node may still restart")
	}
	r = w.run(r)
	w.expect(t, r, Stopped, "s1=upgraded s2=waiting s3=waiting")
	if len(r.Pending()) > 0 {
		t.Errorf("%v are still looked at", r.Pending())
	}
}

func TestPlansThatAreRefused(t *testing.T) {
	for want, change := range map[string]func(*world){
		"holds the older":         func(w *world) { w.order.Build = build("new", 36) },
		"may not skip a minor":    func(w *world) { w.order.Build = build("new", 39) },
		"has format 2":            func(w *world) { w.get("a1").Build.Format = 2 },
		"etcd v3.6.9 cannot open": func(w *world) { w.order.Build.Stores, w.get("s1").Build.Stores = etcd("v3.6.9"), etcd("v3.7.0") },
		"a1: the disk is full":    func(w *world) { w.get("a1").NoRoom = "the disk is full" },
		"more than three minor": func(w *world) {
			w.order.Build, w.get("a1").Build, w.get("a1").off = build("new", 38), build("old", 34), true
		},
		"s1: an agent with Kuberne": func(w *world) { w.order.Build, w.get("s1").Refusal = build("new", 38), "a package owns it" },
	} {
		w := newWorld("s1 s2 s3 a1")
		change(w)
		if _, err := Plan(w.order, w.targets(), w.look()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func etcd(v string) version.Stores { return version.Stores{version.Etcd: v} }

func TestOneFileForEachArchitecture(t *testing.T) {
	w := newWorld("s1 a1arm")
	w.get("a1arm").off = true
	for want, files := range map[string][]program.File{
		"the binary is for amd64, but a1arm is arm64": {file("amd64")},
		"two of the files":                            {file("amd64"), file("arm64"), file("amd64")},
		"[amd64 arm64] <nil>":                         {file("amd64"), file("riscv64"), file("arm64")},
	} {
		used, err := Architectures(files, w.targets(), w.look())
		var names []string
		for _, f := range used {
			names = append(names, f.Arch)
		}
		if got := fmt.Sprint(names, err); !strings.Contains(got, want) {
			t.Errorf("want %q, got %s", want, got)
		}
	}
}
