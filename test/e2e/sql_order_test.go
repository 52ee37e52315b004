package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"rove/internal/base/datadir"
	"rove/internal/config/dsn"
	"rove/internal/store/datastore"
	"rove/test/stage"
)

// writeSlowly does what another server does on a bad day: it takes a revision for a key, and commits it seconds later.
// It returns once the revision is taken.
func writeSlowly(db *stage.Database, key string) (committed func() error) {
	sleep, sleepers := "SELECT pg_sleep(3)", "SELECT 'asleep' FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
	if db.Kind == dsn.MySQL {
		sleep, sleepers = "DO SLEEP(3)", "SELECT 'asleep' FROM information_schema.processlist WHERE state = 'User sleep'"
	}
	var writer errgroup.Group
	writer.Go(func() error {
		return errorOf(db.SQL("order", fmt.Sprintf(`BEGIN; INSERT INTO kine (name, created, deleted, create_revision, prev_revision, lease, value, old_value)
			VALUES ('%s', 1, 0, 0, 0, 0, '', ''); %s; COMMIT`, key, sleep)))
	})
	db.Eventually("the slow write", says("asleep", func() (string, error) { return db.SQL("order", sleepers) }))
	return writer.Wait
}

func TestReadersMissNoWriteThatCommitsLate(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, db *stage.Database) {
		server := stage.NewNode(db.Lab, "server", "10.1.0.10").Start(onDatabase(db.Endpoint("order"), "--disable-agent", "--disable", "metrics-server")...).Ready()
		store, err := datastore.Connect(dsn.Endpoint{}, server.Path(datadir.Dir(stage.DataDir).EtcdSocket()))
		db.Must(err)
		defer store.Close()
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		create := func(key string) { db.Must(errorOf(store.Swap(ctx, key, []byte("it"), 0))) }

		before, err := store.KV.Get(ctx, "/order/", clientv3.WithPrefix())
		db.Must(err)
		committed := writeSlowly(db, "/order/1-slow")
		create("/order/2-quick")
		var listed, watched []string
		var readers errgroup.Group
		readers.Go(func() error {
			list, err := store.KV.Get(ctx, "/order/", clientv3.WithPrefix())
			if err == nil {
				for _, item := range list.Kvs {
					listed = append(listed, string(item.Key))
				}
			}
			return err
		})
		readers.Go(func() error {
			for change := range store.Watch(ctx, "/order/", clientv3.WithPrefix(), clientv3.WithRev(before.Header.Revision+1)) {
				for _, event := range change.Events {
					watched = append(watched, string(event.Kv.Key))
				}
				if slices.Contains(watched, "/order/3-last") {
					return nil
				}
			}
			return fmt.Errorf("the watch ended after %v", watched)
		})
		db.Must(committed())
		create("/order/3-last")
		db.Must(readers.Wait())
		// A list may end before the last write or after it, but it may have no hole.
		if got := strings.Join(listed, " "); !strings.HasPrefix(got, "/order/1-slow /order/2-quick") {
			t.Errorf("the list has %s", got)
		}
		same(t, "what the watch saw", strings.Join(watched, " "), "/order/1-slow /order/2-quick /order/3-last")
	})
}
