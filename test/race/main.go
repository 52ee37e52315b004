// Race has new servers create a cluster together, on one new database after another. Each runs rove's own
// bootstrap code on a kine of its own, with no API server, which makes a round cheap. Run it on a lab host.
//
//	race ENDPOINT ROUNDS
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/sirupsen/logrus"
	clientv3 "go.etcd.io/etcd/client/v3"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/cluster/token"
	"rove/internal/config/dsn"
	"rove/internal/store/datastore"
	"rove/internal/upstream/kine"
	"rove/test/stage"
)

const racers = 5

func main() {
	logrus.SetLevel(logrus.FatalLevel)
	e, err := dsn.Parse(os.Args[1], "")
	rounds, countErr := strconv.Atoi(os.Args[2])
	if err := errors.Join(err, countErr); err != nil {
		log.Fatal(err)
	}
	// Making keys is most of a first server's work, so each proposes the same record in every round.
	var proposals []cluster.Record
	for range racers {
		record, err := cluster.NewRecord(cluster.Settings{}, "the token", "")
		if err != nil {
			log.Fatal(err)
		}
		proposals = append(proposals, record)
	}
	winners := map[cluster.ID]bool{}
	for i := range rounds {
		e.Database = fmt.Sprint("race-", i)
		winner, err := round(e, proposals, i%10 == 0) // that check waits for a poll
		if err != nil {
			log.Fatalf("round %d: %v", i, err)
		}
		winners[winner] = true
	}
	fmt.Printf("%d rounds, each with one cluster; %d of %d racers won some\n", rounds, len(winners), racers)
}

func round(e dsn.Endpoint, proposals []cluster.Record, checkWatches bool) (cluster.ID, error) {
	root, err := os.MkdirTemp("/run", "race")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(root)
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	defer time.AfterFunc(time.Minute, func() { cancel(errors.New("it took a minute")) }).Stop()

	disks := make([]datastore.Disk, racers)
	var servers []func() error
	for i, proposal := range proposals {
		dir := datadir.Dir(filepath.Join(root, fmt.Sprint(i)))
		servers = append(servers, func() (err error) {
			if err := fsutil.Save(dir.PendingRecord(), proposal); err != nil {
				return err
			}
			socket := string(dir) + ".sock"
			go func() { cancel(kine.Serve(ctx, e, socket)) }() // a kine that fails, fails the round
			disks[i], err = found(ctx, e, socket, dir, fmt.Sprint("s", i))
			return err
		})
	}
	if err := stage.All(servers...); err != nil {
		return "", err
	}
	for i := 0; checkWatches && i < racers; i++ {
		if err := caughtUp(ctx, e, filepath.Join(root, fmt.Sprint(i, ".sock"))); err != nil {
			return "", err
		}
	}
	seats := map[uint16]bool{}
	for i, d := range disks {
		entry, _ := d.Roster.ByName(fmt.Sprint("s", i))
		if d.Record.ID() != disks[0].Record.ID() || seats[entry.Seat] {
			return "", fmt.Errorf("s%d has seat %d of cluster %s, and s0 is in cluster %s", i, entry.Seat, d.Record.ID(), disks[0].Record.ID())
		}
		seats[entry.Seat] = true
	}
	return disks[0].Record.ID(), nil
}

func found(ctx context.Context, e dsn.Endpoint, socket string, dir datadir.Dir, name string) (datastore.Disk, error) {
	store, err := datastore.Connect(e, socket)
	if err != nil {
		return datastore.Disk{}, err
	}
	defer store.Close()
	f := datastore.Bootstrapper{Dir: dir, Token: token.Token{Secret: "the token"}, Self: cluster.Applicant{Key: identity.NewKey().PublicKey(), Name: name, Role: cluster.Server}}
	var last error
	if err := observe.Poll(ctx, func(ctx context.Context) error { _, last = f.Run(ctx, store); return last }); err != nil {
		return datastore.Disk{}, errors.Join(err, last)
	}
	return datastore.Load(dir, f.Self.Key.ID())
}

// caughtUp waits until a watch through this kine reports progress up to the database's revision, though other
// servers wrote last. An API server cannot start without that.
func caughtUp(ctx context.Context, e dsn.Endpoint, socket string) error {
	store, err := datastore.Connect(e, socket)
	if err != nil {
		return err
	}
	defer store.Close()
	want, err := store.Revision(ctx)
	if err != nil {
		return err
	}
	for progress := store.Watch(ctx, "/quiet", clientv3.WithProgressNotify(), clientv3.WithRev(1)); ; {
		select {
		case <-ctx.Done():
			return fmt.Errorf("a watch does not reach revision %d: %w", want, context.Cause(ctx))
		case p := <-progress:
			if p.Header.GetRevision() >= want {
				return nil
			}
		case <-time.After(50 * time.Millisecond):
			_ = store.RequestProgress(ctx)
		}
	}
}
