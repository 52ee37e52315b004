package upgrade

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"rove/internal/base/datadir"
	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/base/observe"
	"rove/internal/base/version"
	"rove/internal/cluster/identity"
	"rove/internal/node/console"
	"rove/internal/node/upgrade/program"
	"rove/internal/node/upgrade/rollout"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for !holds() {
		if !observe.Sleep(ctx, 10*time.Millisecond) {
			t.Fatalf("still waiting for %s", what)
		}
	}
}

const oldProgram = "the old build"

// What a new build, which is a shell script in the data directory, may do.
const (
	script     = "#!/bin/sh\ntrap 'exit 0' TERM\ncd \"$1\"\n"
	start      = `echo '{"count": 2}' >node/boots.json; touch answers;`
	writeData  = `echo '{"kubernetes": "v1.38.0"}' >node/build.json;`
	beReady    = `touch ready;`
	keepOn     = `until [ -e end ]; do sleep 0.02; done; exit $(cat end)`
	crash      = `echo 'panic: no luck' >&2; echo 'goroutine 1' >&2; exit 2`
	someReason = "its kubelet is missing"
)

// guarded is a machine with a build that is due for its trial.
type guarded struct {
	Guard
	trial
	t *testing.T
}

func newGuarded(t *testing.T, newProgram string) *guarded {
	dir := datadir.Dir(t.TempDir())
	g := &guarded{t: t, Guard: Guard{
		Dir: dir, Node: "node", Installed: filepath.Join(t.TempDir(), "rove"), CommandLine: []string{"rove", string(dir)},
		Steady: 100 * time.Millisecond, Console: console.New(io.Discard), Started: func() {},
	}}
	g.Ready = func(context.Context) error {
		switch {
		case fsutil.Exists(g.path("ready")):
			return nil
		case fsutil.Exists(g.path("answers")):
			return errors.New(someReason)
		}
		return ErrNoAnswer
	}
	lock, err := dir.Open()
	check(t, err)
	_, err = identity.Start(dir.Node())
	old := program.Description{Build: version.Build{Rove: "old", Kubernetes: "v1.37.0"}, Format: datadir.Format}
	check(t, errors.Join(err, lock.Close(), fsutil.Save(dir.LastBuild(), old.Build)))
	check(t, errors.Join(fsutil.Write(g.Installed, []byte(oldProgram), 0o755), fsutil.Write(g.binary().staged(), []byte(newProgram), 0o755)))
	g.trial = trial{Outcome: rollout.Outcome{Rollout: "r1", Phase: rollout.Trying}, Node: "node", From: build{Description: old}, Seconds: 60, Boots: 1}
	g.To.Description = program.Description{Build: version.Build{Rove: "new", Kubernetes: "v1.38.0"}, Format: datadir.Format}
	g.From.Program, _ = digestOf(g.Installed)
	g.To.Program, _ = digestOf(g.binary().staged())
	return g
}

func (g *guarded) path(name string) string { return filepath.Join(string(g.Dir), name) }

type ending struct {
	sequel Sequel
	err    error
}

func (g *guarded) begin(ctx context.Context) <-chan ending {
	check(g.t, fsutil.Save(trialFile(g.Dir), g.trial))
	ended := make(chan ending, 1)
	go func() {
		sequel, err := g.Run(ctx)
		ended <- ending{sequel, err}
	}()
	return ended
}

func (g *guarded) outcome() rollout.Outcome {
	t, _ := fsutil.Load[trial](trialFile(g.Dir))
	return t.Outcome
}

func (g *guarded) expect(ended <-chan ending, sequel Sequel, phase rollout.Phase, reason string) {
	g.t.Helper()
	e, o := <-ended, g.outcome()
	if e.sequel != sequel || e.err != nil || o.Phase != phase || !strings.Contains(o.Reason, reason) {
		g.t.Errorf("want sequel %d and %s with %q, got %+v and %+v", sequel, phase, reason, e, o)
	}
	installed, _ := os.ReadFile(g.Installed)
	if isNew := phase == rollout.Passed || phase == rollout.Kept; isNew == (string(installed) == oldProgram) {
		g.t.Errorf("after %s, the installed binary is %q", phase, installed)
	}
	if staged := fsutil.Exists(filepath.Dir(g.binary().staged())); staged != (phase == rollout.Trying) {
		g.t.Errorf("after %s, whether a binary is staged: %v", phase, staged)
	}
}

func TestABuildThatFailsIsRolledBack(t *testing.T) {
	for reason, newProgram := range map[string]string{
		"it cannot be executed":            "\x7fELF for another processor",
		"exit status 2: panic: no luck":    script + start + crash,
		"it ended at once":                 script + "exit 0",
		"within 1s: it does not answer":    script + keepOn,
		"within 1s: its kubelet is missin": script + start + keepOn,
		"signal: killed":                   script + start + "kill -9 $$",
	} {
		t.Run(reason, func(t *testing.T) {
			g := newGuarded(t, newProgram)
			if strings.HasPrefix(reason, "within") {
				g.Seconds = 1
				g.Ready = slowUntil(g, strings.Contains(newProgram, start))
			}
			g.expect(g.begin(t.Context()), RunNode, rollout.RolledBack, reason)
		})
	}
}

// slowUntil keeps a busy machine from ending a short trial before its script has run.
func slowUntil(g *guarded, answers bool) func(context.Context) error {
	ready := g.Ready
	return func(ctx context.Context) error {
		for answers && !fsutil.Exists(g.path("answers")) && observe.Sleep(ctx, 10*time.Millisecond) {
			continue
		}
		return ready(ctx)
	}
}

func TestBeingReadyForAMomentIsNotEnough(t *testing.T) {
	g := newGuarded(t, script+start+beReady+"sleep 0.3;"+crash)
	g.Steady = time.Minute
	g.expect(g.begin(t.Context()), RunNode, rollout.RolledBack, "no luck")
}

func TestTheOldBuildNeverOpensNewerData(t *testing.T) {
	for reason, c := range map[string]struct{ does, etcd string }{
		"written by Kubernetes v1.38.0":   {start + writeData, "v3.6.0"},
		"has format 99":                   {"echo 99 >format;", "v3.6.0"},
		"cannot open the data of etcd":    {start, "v3.7.0"},
		"holds the older v1.37.0":         {start + "echo damaged >node/build.json;", "v3.6.0"},
		"etcd v3.6.5 cannot open the dat": {"rm node/boots.json;", "v3.7.0"},
	} {
		t.Run(reason, func(t *testing.T) {
			g := newGuarded(t, script+c.does+crash)
			g.From.Stores = version.Stores{version.Etcd: "v3.6.5"}
			g.To.Stores = version.Stores{version.Etcd: c.etcd}
			g.expect(g.begin(t.Context()), StartAgain, rollout.Kept, reason)
		})
	}
}

func TestANewerStoreThatNeverStartedAllowsTheWayBack(t *testing.T) {
	g := newGuarded(t, script+crash)
	g.From.Stores = version.Stores{version.Etcd: "v3.6.5"}
	g.To.Stores = version.Stores{version.Etcd: "v3.7.0"}
	g.expect(g.begin(t.Context()), RunNode, rollout.RolledBack, "no luck")
}

func TestAnAgentGoesBackFromANewerKubernetes(t *testing.T) {
	g := newGuarded(t, script+start+writeData+crash)
	g.Agent = true
	g.expect(g.begin(t.Context()), RunNode, rollout.RolledBack, "no luck")
}

func TestTheOldBuildDoesNotRunInPlaceOfATrial(t *testing.T) {
	g := newGuarded(t, script+crash)
	lock, err := g.Dir.Open()
	check(t, err)
	defer lock.Close()
	if e := <-g.begin(t.Context()); e.sequel != Exit || e.err == nil || g.outcome().Phase != rollout.Trying {
		t.Errorf("while the directory is in use: %+v, and %+v", e, g.outcome())
	}
}

func TestDataThatChangesWhileTheBuildStopsCounts(t *testing.T) {
	g := newGuarded(t, script+"late() { "+writeData+" exit 0; }; trap late TERM;"+start+keepOn)
	g.Seconds = 1
	g.Ready = slowUntil(g, true)
	g.expect(g.begin(t.Context()), StartAgain, rollout.Kept, "it cannot go back")
}

func TestABuildThatCannotGoBackKeepsRunning(t *testing.T) {
	g := newGuarded(t, script+writeData+start+keepOn)
	g.Seconds = 1
	g.Ready = slowUntil(g, true)
	ended := g.begin(t.Context())
	await(t, "the verdict", func() bool { return g.outcome().Phase == rollout.Kept })
	check(t, fsutil.Write(g.path("end"), []byte("0"), 0o600))
	g.expect(ended, Exit, rollout.Kept, someReason)
}

func TestAGoodBuildIsInstalled(t *testing.T) {
	for status, want := range map[string]struct {
		sequel Sequel
		status int
	}{"0": {Exit, 0}, "75": {StartAgain, 0}, "2": {Exit, 2}, "9": {Exit, 1}} {
		g := newGuarded(t, script+start+writeData+beReady+keepOn)
		ended := g.begin(t.Context())
		await(t, "the build to pass", func() bool { return g.outcome().Phase == rollout.Passed })
		check(t, fsutil.Write(g.path("end"), []byte(status), 0o600))
		e := <-ended
		if digest, _ := digestOf(g.Installed); digest != g.To.Program || e.sequel != want.sequel || fault.ExitStatus(e.err) != want.status {
			t.Errorf("when it exits with %s: %+v, and the binary is %s", status, e, digest)
		}
	}
}

func TestAStopPutsTheTrialOff(t *testing.T) {
	g := newGuarded(t, script+start+keepOn)
	for range maxStarts {
		check(t, fsutil.Remove(g.path("answers")))
		ctx, stop := context.WithCancel(t.Context())
		ended := g.begin(ctx)
		await(t, "the build to run", func() bool { return fsutil.Exists(g.path("answers")) })
		if _, err := g.Run(t.Context()); err == nil {
			t.Error("a second rove guards the same trial")
		}
		stop()
		g.expect(ended, Exit, rollout.Trying, "")
		g.trial, _ = fsutil.Load[trial](trialFile(g.Dir))
	}
	g.expect(g.begin(t.Context()), RunNode, rollout.RolledBack, "started 3 times")
}

func TestWhatIsFoundAtAStart(t *testing.T) {
	t.Run("a crash after the rename", func(t *testing.T) {
		g := newGuarded(t, script+crash)
		check(t, os.Rename(g.binary().staged(), g.Installed))
		g.expect(g.begin(t.Context()), RunNode, rollout.Passed, "")
	})
	t.Run("a restored disk", func(t *testing.T) {
		g := newGuarded(t, script+crash)
		g.Guard.Node = "another"
		g.expect(g.begin(t.Context()), RunNode, rollout.Rejected, "by other means")
	})
	t.Run("a damaged binary", func(t *testing.T) {
		g := newGuarded(t, script+crash)
		check(t, os.Truncate(g.binary().staged(), 5))
		g.expect(g.begin(t.Context()), RunNode, rollout.RolledBack, "damaged")
	})
	t.Run("a damaged binary, and newer data", func(t *testing.T) {
		g := newGuarded(t, script+crash)
		check(t, errors.Join(os.Truncate(g.binary().staged(), 5), fsutil.Save(g.Dir.LastBuild(), g.To.Build)))
		if e := <-g.begin(t.Context()); e.sequel != Exit || e.err == nil || !strings.Contains(e.err.Error(), "install rove new") {
			t.Errorf("got %+v", e)
		}
	})
}

func FuzzLastWords(f *testing.F) {
	f.Add("log\npanic: boom\n\ngoroutine 1\n", 7)
	f.Fuzz(func(t *testing.T, text string, cut int) {
		var whole, parts lastWords
		cut = min(max(cut, 0), len(text))
		_, _ = whole.Write([]byte(text))
		_, _ = parts.Write([]byte(text[:cut]))
		_, _ = parts.Write([]byte(text[cut:]))
		if len(whole.quoted()) > longestLine+2 || strings.HasPrefix(text, "log\npanic: boom\n") && parts.quoted() != ": panic: boom" {
			t.Errorf("got %q and %q", whole.quoted(), parts.quoted())
		}
	})
}
