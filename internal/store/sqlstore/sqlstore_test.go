package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5/pgconn"

	"rove/internal/base/observe"
	"rove/internal/config/dsn"
	"rove/internal/store/archive"
)

const (
	table = "CREATE TABLE IF NOT EXISTS kine (id INTEGER PRIMARY KEY, name, created, deleted, prev_revision, lease, value);"
	index = "CREATE UNIQUE INDEX IF NOT EXISTS kine_name_prev_revision_uindex ON kine (name, prev_revision);"
	old   = "INSERT INTO kine (id, name, prev_revision, lease) VALUES (1, 'old', 0, 0);"
)

func openWith(t *testing.T, statements string) *Database {
	t.Helper()
	d, err := Open(t.Context(), dsn.Endpoint{Kind: dsn.SQLite, Address: filepath.Join(t.TempDir(), "state.db")})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { d.Close() })
	if _, err := d.db.Exec(statements); err != nil {
		t.Fatal(err)
	}
	return d
}

// rows lists each row's ID, name, previous revision and lease.
func rows(d *Database) (text string) {
	if d.db.QueryRow("SELECT COALESCE(GROUP_CONCAT(id || ' ' || name || ' ' || prev_revision || ' ' || lease, ', '), 'empty') FROM kine").Scan(&text) != nil {
		return "no table"
	}
	return text
}

func TestSetUpDropsOnlyAnEmptyUnfinishedTable(t *testing.T) {
	for _, row := range []struct {
		before, schema string
		// found is what kine finds when it comes to make the schema.
		found   string
		started bool
	}{
		{"SELECT 1", table + index, "no table", true},
		{table, table + index, "no table", true},
		{table + index, table + index, "empty", true},
		{table + index + old, table + index, "1 old 0 0", true},
		{table + old, table, "1 old 0 0", false},
	} {
		d := openWith(t, row.before)
		var found string
		started := false
		err := d.SetUp(t.Context(), func() error {
			found = rows(d)
			_, err := d.db.Exec(row.schema)
			return err
		}, func() error {
			started = true
			return nil
		})
		if found != row.found || started != row.started || (err == nil) != started {
			t.Errorf("%s: found %s, started %v: %v", row.before, found, started, err)
		}
	}
}

func TestLoadReplacesEverything(t *testing.T) {
	d := openWith(t, table+index+old)
	err := d.Load(t.Context(), 100, func(yield func(archive.Entry) error) error {
		return errors.Join(yield(archive.Entry{Key: "a'; --"}), yield(archive.Entry{Key: "event", Expires: true}))
	})
	if got := rows(d); err != nil || got != "100 compact_rev_key 100 0, 101 a'; -- 0 0, 102 event 0 3600" {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestLoadOfACutArchiveChangesNothing(t *testing.T) {
	d := openWith(t, table+index+old)
	cut := errors.New("cut")
	err := d.Load(t.Context(), 100, func(yield func(archive.Entry) error) error {
		for i := range 250 { // so that some batches have been written
			if err := yield(archive.Entry{Key: fmt.Sprint(i)}); err != nil {
				return err
			}
		}
		return cut
	})
	if got := rows(d); !errors.Is(err, cut) || got != "1 old 0 0" {
		t.Errorf("got %.80s, %v", got, err)
	}
}

const password = "p?a#s%s/w@rd"

func TestMySQLDriverReadsTheDSN(t *testing.T) {
	for address, network := range map[string]string{"db:3306": "tcp", "/run/db.sock": "unix"} {
		c, err := mysql.ParseDSN(dialectOf(dsn.Endpoint{Kind: dsn.MySQL, Address: address, User: "me", Password: password, Database: "my-cluster"}).dsn())
		if err != nil {
			t.Fatal(err)
		}
		got := strings.Join([]string{c.Net, c.Addr, c.User, c.Passwd, c.DBName, c.Params["wait_timeout"]}, " ")
		if got != network+" "+address+" me "+password+" my-cluster 20" {
			t.Errorf("got %s", got)
		}
	}
}

func TestPostgreSQLDriverReadsTheDSN(t *testing.T) {
	e := dsn.Endpoint{Kind: dsn.PostgreSQL, Address: "[fd00::5]:5433", User: "me", Password: password, Database: "my-cluster"}
	c, err := pgconn.ParseConfig("postgres://" + dialectOf(e).dsn())
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprintln(c.Host, c.Port, c.User, c.Password, c.Database, c.RuntimeParams["idle_in_transaction_session_timeout"])
	if got != "fd00::5 5433 me "+password+" my-cluster 20000\n" {
		t.Errorf("got %s", got)
	}
	e.TLS.CA = "/ca"
	if got := dialectOf(e).dsn(); !strings.HasSuffix(got, "&sslmode=verify-full&sslrootcert=%2Fca") {
		t.Errorf("with a CA: %s", got)
	}
	e.Options = url.Values{"sslmode": {"verify-ca"}}
	if got := dialectOf(e).dsn(); !strings.Contains(got, "&sslmode=verify-ca&") {
		t.Errorf("with the user's own mode: %s", got)
	}
}

func TestAPoolersErrorsAreRecognised(t *testing.T) {
	refusal := &pgconn.PgError{Code: "08P01", Message: "unsupported startup parameter: idle_in_transaction_session_timeout"}
	if !refusesIdleTimeout(refusal) || refusesIdleTimeout(nil) || strings.Contains(postgres{pooled: true}.dsn(), idleTimeout) {
		t.Error("the start-up parameter is not left out for a pooler, and only for that")
	}
	for cause, want := range map[*pgconn.PgError]string{
		{Code: "42P05"}: "pool_mode = transaction",
		{Code: "26000"}: "pool_mode = transaction",
		{Code: "08P01", Message: "transaction blocks not allowed in statement pooling mode"}: "pool_mode = statement",
		{Code: "57P03", Message: "starting up"}:                                              "starting up",
	} {
		if err := blamePooling(cause); !strings.Contains(err.Error(), want) || errors.Is(err, ErrUnfit) != strings.HasPrefix(want, "pool_mode") {
			t.Errorf("%v: got %v", cause, err)
		}
	}
}

// distant is a database whose check takes a while.
type distant struct {
	dialect
	delay time.Duration
}

func (d distant) check(ctx context.Context, _ *sql.DB) error {
	observe.Sleep(ctx, d.delay)
	return ctx.Err()
}

func TestADistantDatabaseHasTimeForItsCheck(t *testing.T) {
	near := dialectOf(dsn.Endpoint{Kind: dsn.SQLite, Address: filepath.Join(t.TempDir(), "state.db")})
	synctest.Test(t, func(t *testing.T) {
		d, err := connect(t.Context(), distant{near, 30 * time.Second})
		if err != nil {
			t.Fatal(err)
		}
		d.Close()
		if _, err := connect(t.Context(), distant{near, time.Hour}); !strings.Contains(fmt.Sprint(err), "pool is too small") {
			t.Errorf("with no answer: %v", err)
		}
	})
}

func TestFaultyOptionsAreRefusedWithoutThePassword(t *testing.T) {
	for kind, option := range map[dsn.Kind]string{dsn.MySQL: "timeout", dsn.PostgreSQL: "connect_timeout"} {
		_, err := Open(t.Context(), dsn.Endpoint{Kind: kind, Address: "127.0.0.1:1", User: "me", Password: "hunter2", Database: "d", Options: url.Values{option: {"soon"}}})
		if !errors.Is(err, ErrUnfit) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", kind, err)
		}
	}
}
