// Package node wires a node together. Both roles start here: a server is an agent plus a control plane.
package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"runtime/pprof"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"google.golang.org/grpc/grpclog"
	"k8s.io/klog/v2"

	"rove/internal/base/fault"
	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/base/version"
	"rove/internal/base/wellknown"
	"rove/internal/cluster/identity"
	"rove/internal/config"
	"rove/internal/config/dsn"
	"rove/internal/host/netmon"
	"rove/internal/host/supervisor"
	"rove/internal/kube/component"
	"rove/internal/mesh/join"
	"rove/internal/mesh/portmux"
	"rove/internal/mesh/wire"
	"rove/internal/node/console"
	"rove/internal/node/enrol"
	"rove/internal/node/preflight"
	"rove/internal/store/restore"
)

// node is what exists from the start, before it is known which cluster this is.
type node struct {
	config     config.Config
	store      dsn.Endpoint
	self       identity.Self
	conditions *health.Conditions
	log        *slog.Logger
	console    *console.Console
	children   *supervisor.Supervisor
	commands   wire.Mux[wire.None]

	// life outlasts the children, which need the links and the balancer in order to stop well.
	life context.Context
	// fail ends the node with an error.
	fail    context.CancelCauseFunc
	workers sync.WaitGroup

	// These are nil on an agent.
	storage *storage
	front   *portmux.Mux
	gate    *join.Gate

	// hints are what a person has suggested to a node that has not joined yet.
	hints  observe.Value[[]string]
	member atomic.Pointer[member]
}

// Run runs a node until ctx ends, or the cluster will not have it.
func Run(ctx context.Context, c config.Config, out *console.Console) error {
	if c.RestorePath != "" {
		return Restore(ctx, c, out, func(restore.Snapshot) error { return nil })
	}
	if err := check(ctx, c); err != nil {
		return err
	}
	if c.ClusterReset {
		return run(ctx, c, out, (*node).resetCluster)
	}
	return run(ctx, c, out, (*node).start)
}

// run takes the data directory, calls start, and keeps what that started running until the node ends.
func run(ctx context.Context, c config.Config, out *console.Console, start func(*node, context.Context) error) error {
	store, err := c.Datastore()
	if err != nil {
		return fault.Usagef("%w", err)
	}
	lock, err := c.DataDir.Open()
	if err != nil {
		return err
	}
	defer lock.Close()
	self, err := identity.Start(c.DataDir.Node())
	if err != nil {
		return err
	}
	logFile := supervisor.OpenLog(c.DataDir.Logs(), "rove")
	defer logFile.Close()

	n := &node{config: c, store: store, self: self, conditions: &health.Conditions{}, log: newLogger(logFile, c.Debug), console: out}
	n.children = &supervisor.Supervisor{Executable: "/proc/self/exe", LogDir: c.DataDir.Logs(), Conditions: n.conditions, Log: n.log}
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	running, fail := context.WithCancelCause(ctx)
	n.life, n.fail = life, fail
	out.Say("rove %s, Kubernetes %s; logs are in %s", version.Rove, version.Kubernetes, c.DataDir.Logs())

	n.spawn(n.narrate)
	if err := start(n, running); err != nil {
		fail(err)
	}
	<-running.Done()
	notify(daemon.SdNotifyStopping)
	if m := n.member.Load(); m != nil && m.plane != nil {
		m.plane.handOver()
	}
	n.children.Close()
	end()
	if err := n.awaitWorkers(logFile); err != nil {
		return err
	}

	// A stop is how a node ends well, but not a restore.
	if err := context.Cause(running); (ctx.Err() == nil || c.ClusterReset) && !errors.Is(err, errFinished) {
		n.log.Error("stopped", "error", err)
		return err
	}
	return nil
}

// awaitWorkers gives up on those that do not end, so that a stop cannot hang. The children have gone by now.
func (n *node) awaitWorkers(log io.Writer) error {
	done := make(chan struct{})
	go func() {
		n.workers.Wait()
		close(done)
	}()
	select {
	case <-done:
		return nil
	case <-time.After(30 * time.Second):
		_ = pprof.Lookup("goroutine").WriteTo(log, 1)
		return fault.Errorf("a part of rove did not stop; no data is lost").Remedy("report it, with the end of rove.log in %s", n.config.DataDir.Logs())
	}
}

// errFinished ends a node that had only one thing to do.
var errFinished = errors.New("finished")

func check(ctx context.Context, c config.Config) error {
	host, err := netmon.Await(ctx)
	if err != nil {
		return err
	}
	if err := preflight.Check(c, host); err != nil {
		return err
	}
	if err := enrol.Check(c); err != nil {
		return err
	}
	if err := version.This().Follows(lastBuild(c)); err != nil && c.IsServer() {
		return err
	}
	// With a datastore, whether this server founds is known only once that answers.
	if mayCreate := len(c.Servers) == 0 || c.ClusterInit || c.BootstrapExpect > 0; mayCreate && !enrol.Joined(c.DataDir) && !c.DatastoreEndpoint.IsSet() {
		return preflight.CheckNewCluster(c, host)
	}
	return nil
}

func newLogger(file io.Writer, debug bool) *slog.Logger {
	options := &slog.HandlerOptions{}
	if debug {
		file, options.Level = io.MultiWriter(file, os.Stderr), slog.LevelDebug
	}
	log := slog.New(slog.NewTextHandler(file, options))
	klog.SetSlogLogger(log)
	// gRPC would log every try at a socket that is not there yet.
	grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, io.Discard, file))
	return log
}

func (n *node) start(ctx context.Context) (err error) {
	if err := n.serveCommands(); err != nil {
		return err
	}
	// Whatever is missing from here on is waited for, which must not hold up the machine's boot.
	notify(daemon.SdNotifyReady)
	if !n.config.IsServer() || !enrol.Joined(n.config.DataDir) {
		if err := recordBuild(n.config); err != nil {
			return err
		}
	}
	if n.config.IsServer() {
		if err := n.openPort(); err != nil {
			return err
		}
		if err := n.openStorage(ctx); err != nil {
			return err
		}
	}
	m, err := n.enrol(ctx)
	if err != nil {
		return err
	}
	if err := m.connect(ctx); err != nil {
		return err
	}
	if n.config.IsServer() {
		if m.plane, err = m.startControlPlane(ctx); err != nil {
			return err
		}
	}
	if n.config.RunsPods() {
		if m.pods, err = m.startWorkloads(); err != nil {
			return err
		}
	}
	n.member.Store(m)
	return m.serveMetrics()
}

// openPort starts answering on a server's port, at first as a new one.
func (n *node) openPort() (err error) {
	if n.gate, err = join.NewGate(n.self.Key, n.log); err != nil {
		return err
	}
	n.front = &portmux.Mux{}
	n.front.Handle(join.ALPN, n.gate.Serve)
	hosts := []string{""}
	if addr, only := n.config.Bound(); only {
		hosts = slices.Compact([]string{addr.String(), wellknown.Loopback.String()})
	}
	for _, host := range hosts {
		listener, err := wire.ListenAhead(n.life, net.JoinHostPort(host, fmt.Sprint(n.config.APIPort)))
		if err != nil {
			return err
		}
		n.spawn(func(ctx context.Context) { n.front.Serve(ctx, listener) })
	}
	return nil
}

// spawn runs work for the node's whole life.
func (n *node) spawn(work func(context.Context)) { n.workers.Go(func() { work(n.life) }) }

// reconcile runs a loop for the node's whole life, and shows its failures under this subject.
func (n *node) reconcile(subject string, loop observe.Loop) {
	loop.Report = n.reporter(subject)
	n.spawn(loop.Run)
}

// persevere tries a step until it succeeds, and meanwhile shows its failure under this subject.
func (n *node) persevere(ctx context.Context, subject string, step func(context.Context) error) {
	report := n.reporter(subject)
	defer report(nil)
	_ = observe.Poll(ctx, func(ctx context.Context) error {
		err := step(ctx)
		report(err)
		return err
	})
}

func (n *node) reporter(subject string) func(error) {
	report := n.conditions.Reporter(health.Reconcile, subject)
	return func(err error) {
		if err != nil {
			err = fmt.Errorf("%s: %w", subject, err)
			n.log.Debug("will try again", "error", err)
		}
		report(err)
	}
}

// supervise runs a component. Before each start, needs must succeed.
func (n *node) supervise(program string, args []string, needs func(context.Context) error) *supervisor.Child {
	return n.children.Start(n.childSpec(program, args, needs))
}

func (n *node) childSpec(program string, args []string, needs func(context.Context) error) supervisor.Spec {
	return supervisor.Spec{
		Name: program, Remedy: component.Remedy(program, n.config.DataDir), Env: component.Environ(program, n.config.DataDir, os.Environ()),
		Prepare: func(ctx context.Context) ([]string, error) { return args, observe.Poll(ctx, needs) },
	}
}

// on lists a loop's inputs.
func on(inputs ...observe.Source) []observe.Source { return inputs }
