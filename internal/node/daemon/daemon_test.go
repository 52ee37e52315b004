package daemon

import (
	"context"
	"errors"
	"io"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"rove/internal/base/datadir"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/config"
	"rove/internal/host/supervisor"
	"rove/internal/host/supervisor/supervisortest"
	"rove/internal/kube/component"
	"rove/internal/kube/kubetest"
	"rove/internal/node/console"
)

var errFailed = errors.New("failed")

func newConfig(t *testing.T) config.Config {
	t.Setenv("NOTIFY_SOCKET", "")
	return config.Config{Role: cluster.Agent, DataDir: datadir.Dir(filepath.Join(t.TempDir(), "d"))}
}

func quiet() *console.Console { return console.New(io.Discard) }

func TestChildrenStopBeforeWorkers(t *testing.T) {
	program := supervisortest.New(t).Executable
	ctx, stop := context.WithCancel(t.Context())
	var phases []supervisor.Phase
	err := Run(ctx, newConfig(t), quiet(), func(_ context.Context, p *Process) error {
		p.Children.Executable = program
		child := p.Children.Start(component.Node{}.Child("child", nil, nil))
		kubetest.Await(t, "the child", func() bool { return child.State.Get().Phase == supervisor.Running })
		p.BeforeStop(func() { phases = append(phases, child.State.Get().Phase) })
		p.Go(func(life context.Context) {
			<-life.Done()
			phases = append(phases, child.State.Get().Phase)
		})
		stop()
		return nil
	})
	if want := []supervisor.Phase{supervisor.Running, supervisor.Stopped}; err != nil || !slices.Equal(phases, want) {
		t.Errorf("BeforeStop and then the worker saw %v, want %v: %v", phases, want, err)
	}
}

func TestHowAProcessEnds(t *testing.T) {
	for _, row := range []struct {
		name    string
		restore bool
		start   func(p *Process, stop func()) error
		want    error
	}{
		{name: "its start fails", start: func(*Process, func()) error { return errFailed }, want: errFailed},
		{name: "it has finished", start: func(*Process, func()) error { return ErrFinished }},
		{name: "a worker fails", want: errFailed, start: func(p *Process, _ func()) error {
			p.Go(func(context.Context) { p.Fail(errFailed) })
			return nil
		}},
		{name: "a port is taken", want: errFailed, start: func(p *Process, _ func()) error { return p.Serve(nil, errFailed) }},
		{name: "a stop", start: stopped},
		{name: "a stopped restore", restore: true, start: stopped, want: context.Canceled},
	} {
		c := newConfig(t)
		c.ClusterReset = row.restore
		ctx, stop := context.WithCancel(t.Context())
		if err := Run(ctx, c, quiet(), func(_ context.Context, p *Process) error { return row.start(p, stop) }); !errors.Is(err, row.want) {
			t.Errorf("%s: got %v, want %v", row.name, err, row.want)
		}
		stop()
	}
}

func stopped(_ *Process, stop func()) error {
	stop()
	return context.Canceled
}

func TestOneProcessHasTheDataDirectory(t *testing.T) {
	c := newConfig(t)
	finish := func(context.Context, *Process) error { return ErrFinished }
	err := Run(t.Context(), c, quiet(), func(ctx context.Context, _ *Process) error {
		if Run(ctx, c, quiet(), finish) == nil {
			t.Error("a second process started")
		}
		return ErrFinished
	})
	if err := errors.Join(err, Run(t.Context(), c, quiet(), finish)); err != nil {
		t.Error(err)
	}
}

func TestSystemdHearsOfAStopButNotOfARestart(t *testing.T) {
	c, socket := newConfig(t), filepath.Join(t.TempDir(), "s")
	systemd, err := net.ListenPacket("unixgram", socket)
	if err != nil {
		t.Fatal(err)
	}
	defer systemd.Close()
	t.Setenv("NOTIFY_SOCKET", socket)
	err = run(t.Context(), c, quiet(), func(_ context.Context, p *Process) error {
		p.Restart("its data was set aside")
		return nil
	})
	if !errors.Is(err, errRestart) {
		t.Fatal(err)
	}
	err = Run(t.Context(), c, quiet(), func(context.Context, *Process) error {
		NotifyReady()
		return ErrFinished
	})
	if err != nil {
		t.Fatal(err)
	}
	_ = systemd.SetDeadline(time.Now().Add(30 * time.Second))
	for _, want := range []string{"READY=1", "STOPPING=1"} {
		message := make([]byte, 100)
		if n, _, err := systemd.ReadFrom(message); string(message[:n]) != want {
			t.Errorf("got %q, want %s: %v", message[:n], want, err)
		}
	}
}

// screen is a terminal.
type screen struct{ text observe.Value[string] }

func (s *screen) Write(p []byte) (int, error) {
	s.text.Set(s.text.Get() + string(p))
	return len(p), nil
}

func TestWorkersShowFailuresAndProgress(t *testing.T) {
	var out screen
	err := Run(t.Context(), newConfig(t), console.New(&out), func(_ context.Context, p *Process) error {
		var result observe.Value[error]
		var done observe.Value[bool]
		result.Set(errFailed)
		p.Announce(&done, "step %d is done", 1)
		p.Announce(&observe.Value[bool]{}, "step %d is done", 2)
		p.Reconcile("a loop", func(ctx context.Context, report func(error)) {
			observe.Loop{Inputs: []observe.Source{&result}, Step: func(context.Context) error { return result.Get() }, Report: report}.Run(ctx)
		})
		kubetest.Await(t, "the condition", func() bool {
			c := p.Conditions.List()
			return len(c) == 1 && c[0].Message == "a loop: failed"
		})
		result.Set(nil)
		kubetest.Await(t, "its end", func() bool { return len(p.Conditions.List()) == 0 })
		done.Set(true)
		kubetest.Await(t, "the line", func() bool { return strings.Contains(out.text.Get(), "step 1 is done") })
		return ErrFinished
	})
	if err != nil || strings.Contains(out.text.Get(), "step 2") {
		t.Errorf("got %s: %v", out.text.Get(), err)
	}
}
