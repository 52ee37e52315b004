package e2e

import (
	"context"
	"fmt"
	"testing"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rove/internal/base/datadir"
	"rove/internal/config/dsn"
	"rove/internal/store/datastore"
	"rove/test/stage"
)

// compactEverything makes a server's database forget all that has been written so far.
func compactEverything(ctx context.Context, server *stage.Node) {
	server.Helper()
	const retained = 1000 // kine never compacts so many of the newest revisions
	store, err := datastore.Connect(dsn.Endpoint{}, server.Path(datadir.Dir(stage.DataDir).EtcdSocket()))
	server.Must(err)
	defer store.Close()
	var key string
	for i := range retained + 10 {
		key = fmt.Sprint("/filler/", i)
		server.Must(errorOf(store.Swap(ctx, key, []byte("it"), 0)))
	}
	_, newest, err := store.Get(ctx, key)
	server.Must(err)
	server.Eventually("the compaction", func() error { return errorOf(store.Compact(ctx, newest)) })
}

func TestLongCacheForgetsWhatWasDeletedAndCompactedDuringAnOutage(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, db *stage.Database) {
		servers := fresh(db.Lab, 2)
		for _, s := range servers {
			s.Start(onDatabase(db.Endpoint("compacted"), "--disable-agent", "--disable", "metrics-server")...)
		}
		connected, cutOff := servers[0].Ready(), servers[1].Ready()
		cacheHolds := func(want string) func() error {
			return says(want, func() (string, error) {
				list, err := cutOff.API().CoreV1().Secrets("default").List(t.Context(), meta.ListOptions{ResourceVersion: "0"})
				var names []string
				for _, secret := range list.Items {
					names = append(names, secret.Name)
				}
				return fmt.Sprint(names), err
			})
		}
		secrets := connected.PatientAPI().CoreV1().Secrets("default")
		create := func(name string) {
			db.Must(errorOf(secrets.Create(t.Context(), &core.Secret{ObjectMeta: meta.ObjectMeta{Name: name}}, meta.CreateOptions{})))
		}
		create("doomed")
		db.Eventually("the Secret in the cache", cacheHolds("[doomed]"))

		cutOff.Patch("eth0", "nowhere")
		db.Must(secrets.Delete(t.Context(), "doomed", meta.DeleteOptions{}))
		compactEverything(t.Context(), connected)
		create("later")
		cutOff.Patch("eth0", "lan")

		db.Eventually("the cache to have only the later Secret", cacheHolds("[later]"))
		cutOff.Ready()
	})
}
