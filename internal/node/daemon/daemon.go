// Package daemon is the life of a rove process: it takes the data directory, runs workers and children, and stops
// them in order.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"runtime/pprof"
	"sync"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"google.golang.org/grpc/grpclog"
	"k8s.io/klog/v2"

	"rove/internal/base/fault"
	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/base/version"
	"rove/internal/cluster/identity"
	"rove/internal/config"
	"rove/internal/config/dsn"
	"rove/internal/host/supervisor"
	"rove/internal/node/console"
	"rove/internal/store/backend"
)

// stopLimit bounds the wait for workers, so that a stop cannot hang.
const stopLimit = 30 * time.Second

// ErrFinished ends a process that had only one thing to do.
var ErrFinished = errors.New("finished")

// errRestart ends a process that is to start again.
var errRestart = errors.New("restarting")

// Process is what exists from the start, before it is known which cluster this is.
type Process struct {
	Config     config.Config
	Store      dsn.Endpoint
	Self       identity.Self
	Conditions *health.Conditions
	Log        *slog.Logger
	Console    *console.Console
	Children   *supervisor.Supervisor
	Began      time.Time
	// Life outlasts the children, which need the links and the balancer in order to stop well.
	Life context.Context
	// Fail ends the process with an error.
	Fail func(error)

	beforeStop []func()
	workers    sync.WaitGroup
}

// Run takes the data directory, calls start, and keeps what that started running until ctx ends or the process fails.
func Run(ctx context.Context, c config.Config, out *console.Console, start func(context.Context, *Process) error) error {
	err := run(ctx, c, out, start)
	if !errors.Is(err, errRestart) {
		return err
	}
	return StartAgain()
}

func run(ctx context.Context, c config.Config, out *console.Console, start func(context.Context, *Process) error) error {
	store, err := c.Datastore()
	if err != nil {
		return fault.Usagef("%w", err)
	}
	lock, err := c.DataDir.Open()
	if err != nil {
		return err
	}
	defer lock.Close()
	noteDisks(c)
	identify := identity.Start
	if c.ClusterReset {
		identify = identity.StartFenced
	}
	self, err := identify(c.DataDir.Node())
	if err != nil {
		return err
	}
	logFile := supervisor.OpenLog(c.DataDir.Logs(), "rove")
	defer logFile.Close()

	life, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	running, fail := context.WithCancelCause(ctx)
	p := &Process{
		Config: c, Store: store, Self: self, Conditions: &health.Conditions{}, Log: newLogger(logFile, c.Debug), Console: out,
		Began: time.Now(), Life: life, Fail: fail,
	}
	p.Children = &supervisor.Supervisor{Executable: p.executables(), LogDir: c.DataDir.Logs(), Conditions: p.Conditions, Log: p.Log}
	out.Say("rove %s, Kubernetes %s; logs are in %s", version.Rove, version.Kubernetes, c.DataDir.Logs())

	p.Go(p.noteUptime)
	if err := start(running, p); err != nil {
		fail(err)
	}
	<-running.Done()
	cause := context.Cause(running)
	if !errors.Is(cause, errRestart) {
		Notify(systemd.SdNotifyStopping)
	}
	for _, prepare := range p.beforeStop {
		prepare()
	}
	p.Children.Close()
	end()
	if err := p.awaitWorkers(logFile); err != nil {
		return err
	}

	// A stop is how a node ends well, but not a restore.
	if errors.Is(cause, ErrFinished) || ctx.Err() != nil && !c.ClusterReset {
		return nil
	}
	p.Log.Error("stopped", "error", cause)
	return cause
}

// Warn tells the person who runs the node, and leaves it in the log.
func (p *Process) Warn(format string, args ...any) {
	p.Log.Warn(fmt.Sprintf(format, args...))
	p.Console.Warn(format, args...)
}

// Restart says why, stops everything in order, and runs the same command again. Containers keep running.
func (p *Process) Restart(why string) {
	p.Warn("%s", why)
	p.Fail(errRestart)
}

// BeforeStop has prepare called while the children still run. It is for start to call.
func (p *Process) BeforeStop(prepare func()) { p.beforeStop = append(p.beforeStop, prepare) }

// Go runs work for the process's whole life.
func (p *Process) Go(work func(context.Context)) { p.workers.Go(func() { work(p.Life) }) }

// Reconcile runs a controller for the process's whole life, and shows its failures under this subject.
func (p *Process) Reconcile(subject string, run func(ctx context.Context, report func(error))) {
	show := p.Conditions.Retrying(subject)
	p.Go(func(ctx context.Context) {
		run(ctx, func(err error) {
			if err != nil {
				p.Log.Debug("will try again", "subject", subject, "error", err)
			}
			show(err)
		})
	})
}

// Announce writes a line on the console when done is first true.
func (p *Process) Announce(done observe.Reader[bool], format string, args ...any) {
	p.Go(func(ctx context.Context) {
		if observe.Until(ctx, done.Get, done) == nil {
			p.Console.Done(format, args...)
		}
	})
}

// noteUptime does so each minute, and as the process stops. A note that fails only makes this disk look older.
func (p *Process) noteUptime(ctx context.Context) {
	began := time.Now()
	for ctx.Err() == nil {
		observe.Sleep(ctx, time.Minute)
		_ = p.Self.NoteUptime(p.Config.DataDir.Node(), time.Since(began))
	}
}

func (p *Process) awaitWorkers(log io.Writer) error {
	done := make(chan struct{})
	go func() {
		p.workers.Wait()
		close(done)
	}()
	select {
	case <-done:
		return nil
	case <-time.After(stopLimit):
		_ = pprof.Lookup("goroutine").WriteTo(log, 1)
		return fault.Errorf("a part of rove did not stop; no data is lost").Remedy("report it, with the end of rove.log in %s", p.Config.DataDir.Logs())
	}
}

func newLogger(file io.Writer, debug bool) *slog.Logger {
	options := &slog.HandlerOptions{}
	if debug {
		file = io.MultiWriter(file, os.Stderr)
		options.Level = slog.LevelDebug
	}
	log := slog.New(slog.NewTextHandler(file, options))
	klog.SetSlogLogger(log)
	// gRPC would log every try at a socket that is not there yet.
	grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, io.Discard, file))
	return log
}

// Notify tells systemd, if that started rove.
func Notify(state string) { _, _ = systemd.SdNotify(false, state) }

// NotifyReady lets the machine's boot go on.
func NotifyReady() { Notify(systemd.SdNotifyReady) }

// OpenBackend opens a server's datastore.
func (p *Process) OpenBackend(ctx context.Context) (*backend.Backend, error) {
	b := &backend.Backend{Config: p.Config, Endpoint: p.Store, Children: p.Children, Conditions: p.Conditions, Fail: p.Fail}
	return b, b.Open(ctx)
}

// Serve runs what a Listen function returned, for the process's whole life.
func (p *Process) Serve(serve func(context.Context), listenErr error) error {
	if listenErr == nil {
		p.Go(serve)
	}
	return listenErr
}
