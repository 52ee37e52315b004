package controlplane

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"rove/internal/base/observe"
	"rove/internal/base/programs"
	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/config/dsn"
	"rove/internal/host/supervisor"
	"rove/internal/host/supervisor/supervisortest"
	"rove/internal/kube/component"
	"rove/internal/kube/kubetest"
)

// roster is a server's copy, which catches up with the stored one at each Fetch.
type roster struct {
	observe.Value[cluster.Roster]
	stored  observe.Value[cluster.Roster]
	down    atomic.Bool
	fetches atomic.Int32
}

func (r *roster) Fetch(context.Context) (cluster.Roster, error) {
	r.fetches.Add(1)
	if r.down.Load() {
		return cluster.Roster{}, errors.New("the datastore is down")
	}
	r.Set(r.stored.Get())
	return r.Get(), nil
}

func (r *roster) write(next cluster.Roster) {
	r.stored.Set(next)
	r.Set(next)
}

// rosters returns one with a server and an agent, and the same after a second server has joined.
func rosters(t *testing.T) (lone, two cluster.Roster) {
	c := clustertest.New(t)
	c.Add("s1", cluster.Server)
	c.Add("a1", cluster.Agent)
	lone = c.Roster
	c.Add("s2", cluster.Server)
	return lone, c.Roster
}

func newControllers(t *testing.T, initial cluster.Roster) (*Controllers, *roster) {
	r := &roster{}
	r.write(initial)
	c := &Controllers{Children: supervisortest.New(t), Roster: r, AwaitAPI: func(context.Context) error { return nil }}
	serving := &observe.Value[bool]{}
	serving.Set(true)
	c.Serving = serving
	c.Node.Settings = cluster.Settings{}.WithDefaults()
	return c, r
}

var both = []string{programs.ControllerManager, programs.Scheduler}

// awaitLeases waits until both programs have started this often, and checks whether each start was with a lease.
func awaitLeases(t *testing.T, children *supervisor.Supervisor, want ...bool) {
	t.Helper()
	for _, program := range both {
		kubetest.Await(t, program, func() bool { return len(supervisortest.Starts(children, program)) >= len(want) })
		var got []bool
		for _, args := range supervisortest.Starts(children, program) {
			got = append(got, strings.Contains(args, "--leader-elect=true"))
		}
		if !slices.Equal(got, want) {
			t.Fatalf("%s started with a lease: %v, want %v", program, got, want)
		}
	}
}

func TestControllersTakeLeasesBeforeASecondServerIsWelcomed(t *testing.T) {
	lone, two := rosters(t)
	c, r := newControllers(t, lone)
	kubetest.Go(t, func() { c.Run(t.Context()) })
	awaitLeases(t, c.Children, false)
	kubetest.Await(t, "process IDs", func() bool {
		return !slices.ContainsFunc(c.Children.States(), func(s supervisor.State) bool { return s.PID == 0 })
	})
	leaseless := c.Children.States()

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if c.AwaitElections(ended) == nil {
		t.Fatal("a second server would be welcomed while the controllers hold no lease")
	}
	r.write(two)
	if err := c.AwaitElections(t.Context()); err != nil {
		t.Fatal(err)
	}
	for _, child := range leaseless {
		if syscall.Kill(child.PID, 0) == nil {
			t.Errorf("%s still runs with no lease", child.Name)
		}
	}
	awaitLeases(t, c.Children, false, true)

	r.write(lone)
	if !c.Rivals().Get() {
		t.Error("a server that was just removed counts as stopped")
	}
}

func TestControllersTakeLeasesWhereServersComeUnannounced(t *testing.T) {
	lone, _ := rosters(t)
	for name, set := range map[string]func(*component.Node){
		"shared database":  func(n *component.Node) { n.Store = dsn.Endpoint{Kind: dsn.PostgreSQL} },
		"bootstrap-expect": func(n *component.Node) { n.BootstrapExpect = 3 },
	} {
		t.Run(name, func(t *testing.T) {
			c, _ := newControllers(t, lone)
			set(&c.Node)
			kubetest.Go(t, func() { c.Run(t.Context()) })
			awaitLeases(t, c.Children, true)
		})
	}
}

func TestAnOldRosterOnDiskStartsNoControllerWithoutALease(t *testing.T) {
	lone, two := rosters(t)
	c, r := newControllers(t, lone)
	r.stored.Set(two)
	r.down.Store(true)
	kubetest.Go(t, func() { c.Run(t.Context()) })
	kubetest.Await(t, "questions to the datastore", func() bool { return r.fetches.Load() >= 6 })
	r.down.Store(false)
	awaitLeases(t, c.Children, true)
}

func TestADisabledControllerIsNotRun(t *testing.T) {
	lone, _ := rosters(t)
	for _, remaining := range both {
		synctest.Test(t, func(t *testing.T) {
			c, _ := newControllers(t, lone)
			c.AwaitAPI = func(ctx context.Context) error { return observe.Until(ctx, func() bool { return false }) }
			c.Node.DisableScheduler = remaining != programs.Scheduler
			c.Node.DisableControllers = remaining != programs.ControllerManager
			go c.Run(t.Context())
			synctest.Wait()
			if children := c.Children.States(); len(children) != 1 || children[0].Name != remaining {
				t.Errorf("got %+v, want only %s", children, remaining)
			}
		})
	}
}

func TestOnlyAManagerWithNoLeaseIsRestartedAfterAnOutage(t *testing.T) {
	lone, two := rosters(t)
	for _, row := range []struct {
		name     string
		roster   cluster.Roster
		outage   time.Duration
		restarts int32
	}{
		{"a short outage", lone, outageLimit - time.Second, 0},
		{"a long outage", lone, 5 * outageLimit, 1},
		{"a long outage, with a lease", two, 5 * outageLimit, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			c, _ := newControllers(t, row.roster)
			var serving observe.Value[bool]
			serving.Set(true)
			c.Serving = &serving
			// No process starts, so that time is the test's. A restart shows as the end of a child's wait.
			var restarts atomic.Int32
			c.AwaitAPI = func(ctx context.Context) error {
				<-ctx.Done()
				restarts.Add(1)
				return ctx.Err()
			}
			go c.Run(t.Context())
			time.Sleep(time.Minute)
			serving.Set(false)
			time.Sleep(row.outage)
			serving.Set(true)
			time.Sleep(time.Minute)
			if got := restarts.Load(); got != row.restarts {
				t.Errorf("%s: %d restarts, want %d", row.name, got, row.restarts)
			}
		})
	}
}
