package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"rove/internal/base/datadir"
	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/base/health"
	"rove/internal/cluster"
	"rove/internal/config"
	"rove/internal/config/dsn"
	"rove/internal/host/payload"
	"rove/internal/host/supervisor"
	"rove/internal/kube/component"
	"rove/internal/mesh/addrbook"
	"rove/internal/node/console"
	"rove/internal/store/backend"
	"rove/internal/store/datastore"
	"rove/internal/store/etcd"
	"rove/internal/store/snapshots"
)

// SaveFolder turns the data in a folder that was set aside into a snapshot, and returns where that is. It works on a copy,
// and shares nothing with a rove that is running.
func SaveFolder(ctx context.Context, c config.Config, out *console.Console, folder string, r snapshots.Request) (saved []string, err error) {
	c.Snapshots.Name = "set-aside"
	c.Snapshots.Volumes = false
	if c, err = c.With(r.Settings); err != nil {
		return nil, err
	}
	if c.Snapshots.Volumes {
		return nil, fault.Usagef("a folder that was set aside holds no volumes").Remedy("leave --volumes out")
	}
	data, err := findData(folder)
	if err != nil {
		return nil, err
	}
	// Unlike /tmp, this is on a disk.
	scratch, err := os.MkdirTemp(cmp.Or(os.Getenv("TMPDIR"), "/var/tmp"), "rove-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	children := &supervisor.Supervisor{Executable: (&payload.Executables{Dir: c.DataDir.Bin()}).Path, LogDir: scratch, Conditions: &health.Conditions{}, Log: slog.New(slog.DiscardHandler)}
	defer children.Close()

	err = data.open(ctx, out, datadir.Dir(scratch), children, func(ctx context.Context, store datastore.Client, keys cluster.Record) (err error) {
		taker := offlineTaker(c, store, keys)
		taker.AsOf = data.written
		if r.File == "" {
			saved, err = taker.Save(ctx)
		} else if err = taker.Write(ctx, r.File); err == nil {
			saved = []string{r.File}
		}
		return err
	})
	return saved, err
}

// offlineTaker takes snapshots of a datastore that no server is running on.
func offlineTaker(c config.Config, store datastore.Client, keys cluster.Record) snapshots.Taker {
	book, _ := fsutil.Load[addrbook.Stored](c.DataDir.Book())
	name, _ := serverName(c, "")
	return snapshots.Taker{
		Config: c, Node: cmp.Or(name, "server"), Store: store, Record: keys, Kubernetes: snapshots.LastBuild(c.DataDir).Kubernetes,
		NodeInfos: func() []addrbook.Signed { return book.NodeInfos },
	}
}

// storedData is a datastore at rest.
type storedData struct {
	kind dsn.Kind
	// path is etcd's member folder, or the folder of SQLite's files.
	path    string
	written time.Time
	record  cluster.Record
}

// findData looks in a folder that is laid out as a server's.
func findData(path string) (d storedData, err error) {
	path, err = filepath.Abs(path)
	if err != nil {
		return d, err
	}
	folder := datadir.ServerFolder(path)
	member := folder.EtcdMember()
	if former := filepath.Join(path, "member"); fsutil.Exists(former) { // the first release's server/etcd.before-restore
		member = former
		folder = datadir.ServerFolder(filepath.Dir(path))
	}
	if dir := datadir.Dir(filepath.Dir(string(folder))); string(folder) == dir.Server() && member == dir.EtcdMember() && dir.Busy() {
		return d, fault.Errorf("a running rove is using %s", path).Remedy("leave --from out, and that rove saves the snapshot")
	}
	return dataIn(folder, member)
}

func dataIn(folder datadir.ServerFolder, member string) (storedData, error) {
	d := storedData{kind: dsn.Embedded, path: member}
	file, err := os.Stat(etcd.Database(member))
	if errors.Is(err, os.ErrNotExist) {
		d = storedData{kind: dsn.SQLite, path: filepath.Dir(folder.SQLite())}
		file, err = os.Stat(folder.SQLite())
	}
	if errors.Is(err, os.ErrNotExist) {
		return d, fault.Errorf("%s holds no data of etcd's or SQLite's", folder).Remedy("give a folder named server-until-TIME, from a server's data directory")
	} else if err != nil {
		return d, fault.Errorf("%w", err).Remedy("run the command with sudo")
	}
	d.written = file.ModTime()
	if log, err := os.Stat(folder.SQLite() + "-wal"); err == nil && d.kind == dsn.SQLite && log.ModTime().After(d.written) {
		d.written = log.ModTime()
	}
	if d.record, err = fsutil.Load[cluster.Record](folder.Record()); err == nil {
		err = d.record.Validate()
	}
	if err != nil {
		return d, fault.Errorf("the keys to the data in %s cannot be used: %w", folder, err).Remedy("copy record.json there from any server of that cluster")
	}
	return d, nil
}

// open serves a copy of the data from the folder scratch, for as long as use takes. use gets a record that opens it.
func (d storedData) open(ctx context.Context, out *console.Console, scratch datadir.Dir, children *supervisor.Supervisor, use func(context.Context, datastore.Client, cluster.Record) error) error {
	if err := errors.Join(fsutil.MakeDir(string(scratch), 0o700), fsutil.MakeDir(scratch.Sockets(), 0o700)); err != nil {
		return err
	}
	copied := scratch.EtcdMember()
	if d.kind == dsn.SQLite {
		copied = filepath.Dir(scratch.SQLite())
	}
	if err := os.CopyFS(copied, os.DirFS(d.path)); err != nil {
		return fmt.Errorf("make a working copy of %s: %w", d.path, err)
	}
	withKeys := func(ctx context.Context, store datastore.Client) error {
		occupant, epoch, err := datastore.Occupant(ctx, store)
		if err != nil {
			return err
		}
		if occupant == "" {
			return fmt.Errorf("%s holds no cluster", d.path)
		}
		// The keys are the same in every epoch, and the file may be from another than the data.
		keys := d.record
		keys.Epoch = epoch
		return use(ctx, store, keys)
	}
	if d.kind == dsn.SQLite {
		return runSQLite(ctx, scratch, children, withKeys)
	}
	return d.runEtcd(ctx, out, scratch, children, withKeys)
}

func (d storedData) runEtcd(ctx context.Context, out *console.Console, scratch datadir.Dir, children *supervisor.Supervisor, use func(context.Context, datastore.Client) error) error {
	// A seat is an address to listen on, and no running rove has given out one so high.
	node := component.Node{Config: config.Config{DataDir: scratch}, Member: cluster.Member{Name: "copy", Seat: 0xf000 + rand.N[uint16](0xfff)}}
	err := etcd.RunAlone(ctx, node, d.record, children, use)
	if !errors.Is(err, etcd.ErrNoStart) {
		return err
	}
	// What stops it is in its log of changes or its membership, and the database file needs neither.
	out.Warn("etcd does not start on this data, so only its database file is read; after a crash that may lack the last writes")
	stuck := scratch.Server("stuck")
	if err := errors.Join(fsutil.Rename(scratch.EtcdMember(), stuck), fsutil.Remove(scratch.Etcd())); err != nil {
		return err
	}
	if err := etcd.Rebuild(ctx, node, d.record, children, stuck, scratch.Etcd(), 1); err != nil {
		return fault.Errorf("%s is damaged: %w", d.path, err).Remedy("use another server's data, or a snapshot")
	}
	return etcd.RunAlone(ctx, node, d.record, children, use)
}

func runSQLite(ctx context.Context, scratch datadir.Dir, children *supervisor.Supervisor, use func(context.Context, datastore.Client) error) error {
	// A backend waits for its database for ever, but this one will not get better.
	opening, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	defer time.AfterFunc(time.Minute, func() { fail(errors.New("the SQLite database does not open")) }).Stop()
	b := &backend.Backend{
		Config: config.Config{DataDir: scratch}, Endpoint: dsn.Endpoint{Kind: dsn.SQLite, Address: scratch.SQLite()},
		Children: children, Conditions: children.Conditions, Fail: fail,
	}
	if err := b.Open(opening); err != nil {
		return cmp.Or(context.Cause(opening), err)
	}
	defer b.Client.Close()
	if err := awaitDatastore(opening, b); err != nil {
		return cmp.Or(context.Cause(opening), err)
	}
	return use(ctx, b.Client)
}
