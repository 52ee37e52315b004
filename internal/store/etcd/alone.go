package etcd

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"rove/internal/base/datadir"
	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/base/observe"
	"rove/internal/base/programs"
	"rove/internal/cluster"
	"rove/internal/cluster/pki"
	"rove/internal/config/dsn"
	"rove/internal/host/supervisor"
	"rove/internal/kube/component"
	"rove/internal/kube/credentials"
	"rove/internal/store/datastore"
)

// WriteFiles writes what etcd reads.
func WriteFiles(ctx context.Context, n component.Node, record cluster.Record) error {
	return errors.Join(fsutil.WriteAll(n.EtcdFiles(record)), credentials.Ensure(ctx, n.EtcdBundle(record)))
}

// CanStandAlone returns why this server's etcd could not be run without its peers.
func CanStandAlone(dir datadir.Dir) error {
	if !HasData(dir) || learnerOf(dir) != 0 {
		return fault.Errorf("this server has no whole copy of the cluster's data in %s", dir.Etcd()).
			Remedy("run the reset on a server that has, or restore a snapshot")
	}
	return nil
}

// RunAlone runs etcd for as long as use takes, as a cluster of one. If it has data, that loses its peers for good.
func RunAlone(ctx context.Context, n component.Node, record cluster.Record, children *supervisor.Supervisor, use func(context.Context, datastore.Client) error) error {
	// It has a CA of its own, or until it has dropped its peers it could reach them through a running rove.
	var err error
	if record.CAs.Etcd, err = pki.NewCA("rove lone etcd CA"); err != nil {
		return err
	}
	if err := WriteFiles(ctx, n, record); err != nil {
		return err
	}
	store, err := datastore.Connect(dsn.Endpoint{}, n.DataDir.EtcdSocket())
	if err != nil {
		return err
	}
	defer store.Close()
	args := n.EtcdArgs(component.EtcdStart{Token: Token(record), Alone: HasData(n.DataDir)})
	child := children.Start(supervisor.Spec{Name: programs.Etcd, Prepare: func(context.Context) ([]string, error) { return args, nil }})
	defer children.Dismiss(child)
	if err := awaitAlone(ctx, store, child); err != nil {
		return err
	}
	starts := child.State.Get().Starts
	if err := use(ctx, store); err != nil {
		return err
	}
	if state := child.State.Get(); state.Starts != starts || state.Phase != supervisor.Running {
		return errors.New("etcd failed part-way; its log says why")
	}
	return nil
}

// ErrNoStart is an etcd that does not come up alone, as that of a member which knows that it was removed.
var ErrNoStart = errors.New("etcd does not start")

const (
	aloneTries    = 3
	alonePatience = 2 * time.Minute
)

func awaitAlone(ctx context.Context, store datastore.Client, child *supervisor.Child) error {
	for began := time.Now(); ; {
		_, err := store.Revision(ctx)
		switch {
		case err == nil:
			return nil
		case !observe.Sleep(ctx, 100*time.Millisecond):
			return context.Cause(ctx)
		case child.State.Get().Starts > aloneTries || time.Since(began) > alonePatience:
			return fmt.Errorf("%w: %w", ErrNoStart, err)
		}
	}
}

// Rebuild makes the data directory of a cluster of one, in the folder to, from nothing but a member's database file. The
// revision rises by bump.
func Rebuild(ctx context.Context, n component.Node, record cluster.Record, children *supervisor.Supervisor, member, to string, bump int64) error {
	executable, err := children.Executable(programs.EtcdRestore)
	if err != nil {
		return err
	}
	copier := exec.CommandContext(ctx, executable, n.EtcdRestoreArgs(Token(record), Database(member), to, bump)...)
	copier.Args[0] = programs.EtcdRestore
	copier.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if output, err := copier.CombinedOutput(); err != nil {
		return fmt.Errorf("copy etcd's data: %w: %s", err, output)
	}
	return fsutil.SyncTree(to)
}

// Database is the file in a member's folder that holds the keys.
func Database(member string) string { return filepath.Join(member, "snap", "db") }
