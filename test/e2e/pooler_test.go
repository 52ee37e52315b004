package e2e

import (
	"testing"

	"rove/internal/config/dsn"
	"rove/test/lab"
	"rove/test/stage"
)

func TestLongPgBouncer(t *testing.T) {
	l := lab.New(t)
	db, servers := stage.NewDatabase(l, dsn.PostgreSQL, "10.1.0.5").Start(), fresh(l, 3)
	l.Must(errorOf(db.SQL("", "CREATE DATABASE rove")))

	step(l, "modes that cannot work are refused", func(*testing.T) {
		for i, mode := range []string{"transaction", "statement"} {
			args := onDatabase(db.Pool(mode, 6433+i, "rove"), "--disable-agent")
			for _, s := range servers {
				s.Start(args...)
			}
			for _, s := range servers {
				s.Fails(1, "pool_mode = "+mode, "set pool_mode = session")
			}
		}
	})

	step(l, "three servers race in session mode", func(t *testing.T) {
		releaseTogether(t, servers, onDatabase(db.Pool("session", 6432, "rove"), "--disable-agent"))
		l.Eventually("every connection to be the pooler's", says("t", func() (string, error) {
			return db.SQL("", "SELECT bool_and(client_addr = '127.0.0.1') FROM pg_stat_activity WHERE datname = 'rove'")
		}))
	})
}
