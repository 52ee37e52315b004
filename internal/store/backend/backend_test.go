package backend

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/base/programs"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/config"
	"rove/internal/config/dsn"
	"rove/internal/host/supervisor/supervisortest"
	"rove/internal/kube/kubetest"
	"rove/internal/store/datastore"
	"rove/internal/store/etcd"
)

// newBackend also returns what the node was ended with.
func newBackend(t *testing.T, endpoint dsn.Endpoint) (*Backend, *observe.Value[error]) {
	var failure observe.Value[error]
	b := &Backend{
		Config: config.Config{DataDir: datadir.Dir(t.TempDir())}, Endpoint: endpoint,
		Children: supervisortest.New(t), Conditions: &health.Conditions{}, Fail: failure.Set,
	}
	return b, &failure
}

func open(t *testing.T, b *Backend) {
	t.Helper()
	if err := b.Open(t.Context()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { b.Client.Close() })
}

func messages(conditions *health.Conditions) string {
	var all []string
	for _, c := range conditions.List() {
		all = append(all, c.Message)
	}
	return strings.Join(all, "; ")
}

func awaitStarts(t *testing.T, b *Backend, program string, count int) []string {
	t.Helper()
	kubetest.Await(t, program, func() bool { return len(supervisortest.Starts(b.Children, program)) >= count })
	return supervisortest.Starts(b.Children, program)
}

func TestPersistEndsOnlyWithSuccessOrARefusal(t *testing.T) {
	for _, last := range []error{nil, cluster.Refuse(cluster.Removed, "it was removed")} {
		synctest.Test(t, func(t *testing.T) {
			b := &Backend{Conditions: &health.Conditions{}}
			var result observe.Value[error]
			result.Set(errors.New("no answer"))
			ended := make(chan error)
			go func() {
				ended <- b.Persist(t.Context(), "joining", func(context.Context) error { return result.Get() })
			}()
			time.Sleep(time.Minute)
			if shown := messages(b.Conditions); shown != "joining: no answer" {
				t.Errorf("got %q", shown)
			}
			result.Set(last)
			if err := <-ended; !errors.Is(err, last) || messages(b.Conditions) != "" {
				t.Errorf("got %v and %q, want %v", err, messages(b.Conditions), last)
			}
		})
	}
}

func TestKineStartsOnceItsDatabaseOpens(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "db")
	endpoint, err := dsn.Parse("sqlite://", filepath.Join(folder, "state.db"))
	if err != nil {
		t.Fatal(err)
	}
	// A file is in the way of the database's folder.
	if err := fsutil.Write(folder, nil, fsutil.Private); err != nil {
		t.Fatal(err)
	}
	b, failure := newBackend(t, endpoint)
	open(t, b)
	kubetest.Await(t, "the condition", func() bool { return strings.HasPrefix(messages(b.Conditions), "waiting for ") })
	if starts := supervisortest.State(b.Children, programs.Kine).Starts; starts != 0 {
		t.Fatal("kine started with no database")
	}
	if err := fsutil.Remove(folder); err != nil {
		t.Fatal(err)
	}
	if args := awaitStarts(t, b, programs.Kine, 1); args[0] != b.Config.DataDir.EtcdSocket() || messages(b.Conditions) != "" || failure.Get() != nil {
		t.Errorf("started with %q, showing %q: %v", args, messages(b.Conditions), failure.Get())
	}
}

func TestANewEtcdRunsOnUnderItsKeeper(t *testing.T) {
	b, _ := newBackend(t, dsn.Endpoint{})
	dir := b.Config.DataDir
	if err := fsutil.Write(filepath.Join(dir.EtcdMember(), "wal", "half-made.wal"), nil, fsutil.Private); err != nil {
		t.Fatal(err)
	}
	open(t, b)
	if children := b.Children.States(); len(children) != 0 || !etcd.HasData(dir) {
		t.Fatalf("opening started %v, or deleted data", children)
	}

	// The script does not answer as etcd would, so the bootstrap waits until it is ended.
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() {
		_, err := b.Bootstrap(ctx, datastore.Bootstrapper{Dir: dir, Self: cluster.Applicant{Key: identity.NewKey().PublicKey(), Name: "s1", Role: cluster.Server}})
		ended <- err
	}()
	first := awaitStarts(t, b, programs.Etcd, 1)[0]
	stop()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	if !strings.Contains(first, "--initial-cluster-state=new") || etcd.HasData(dir) {
		t.Errorf("etcd did not start afresh: %s", first)
	}

	child := b.runEtcd(func(context.Context) ([]string, error) { return []string{"the keeper's"}, nil })
	if starts := child.State.Get().Starts; len(b.Children.States()) != 1 || starts > 1 {
		t.Errorf("got %+v", b.Children.States())
	}
	child.Restart()
	if starts := awaitStarts(t, b, programs.Etcd, 2); !slices.Equal(starts, []string{first, "the keeper's"}) {
		t.Errorf("got %q", starts)
	}
}
