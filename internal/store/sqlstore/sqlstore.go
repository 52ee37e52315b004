// Package sqlstore is what rove does to an SQL database besides what kine does: it makes it, checks it,
// keeps servers from setting it up at the same time, and loads a snapshot into it.
package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"rove/internal/base/observe"
	"rove/internal/config/dsn"
)

// abandoned is how long the database waits before it frees the locks of a silent client. Left to TCP, a
// server that lost power in the middle of a write would hold up the others for hours.
const abandoned = 20 * time.Second

// MaxIdle is how long a connection may sit in a pool, so that it is not taken for abandoned.
const MaxIdle = abandoned / 2

// ErrUnfit is a database that cannot keep kine's assumptions. No waiting mends that.
var ErrUnfit = errors.New("this database cannot hold a cluster")

// dialect is what differs between databases.
type dialect interface {
	// dsn is the data source name, in the form that kine and the driver both take.
	dsn() string
	open() (*sql.DB, error)
	// create makes the database if err says that it is missing, and otherwise returns err.
	create(ctx context.Context, err error) error
	check(context.Context, *sql.DB) error
	// tryLock takes the lock on set-up for as long as conn lives.
	tryLock(context.Context, *sql.Conn) (bool, error)
	// whole reports whether kine's table has the index that keeps two writers of a key from both winning.
	whole(context.Context, *sql.DB) (bool, error)
	// replace has fill write a table, and makes that kine's in one step. fill returns the last ID.
	replace(ctx context.Context, db *sql.DB, fill func(tx *sql.Tx, table string) (int64, error)) error
	// placeholder is the mark for a statement's nth argument, from 1.
	placeholder(n int) string
}

func dialectOf(e dsn.Endpoint) dialect {
	switch e.Kind {
	case dsn.MySQL:
		return mySQL{e}
	case dsn.PostgreSQL:
		return postgres{Endpoint: e}
	default:
		return sqlite{e}
	}
}

// Database is an open database.
type Database struct {
	db      *sql.DB
	dialect dialect
}

// Open connects to the database, makes it if it is missing, and checks it.
func Open(ctx context.Context, e dsn.Endpoint) (*Database, error) {
	db, err := connect(ctx, dialectOf(e))
	if refusesIdleTimeout(err) {
		db, err = connect(ctx, postgres{Endpoint: e, pooled: true})
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", e, err)
	}
	return db, nil
}

func connect(ctx context.Context, d dialect) (*Database, error) {
	db, err := d.open()
	if err != nil {
		return nil, err
	}
	db.SetMaxIdleConns(0)
	err = reach(ctx, d, db)
	if err == nil {
		err = examine(ctx, d, db)
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &Database{db, d}, nil
}

// reach makes the database if it is missing.
func reach(ctx context.Context, d dialect, db *sql.DB) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	err := db.PingContext(ctx)
	if err == nil {
		return nil
	}
	err = d.create(ctx, err)
	// Another server may have made it meanwhile, so the second try decides.
	if db.PingContext(ctx) == nil {
		return nil
	}
	return err
}

// examine has more time than reach, since PostgreSQL's check opens seven connections to a database that may be far away.
func examine(ctx context.Context, d dialect, db *sql.DB) error {
	ctx, cancel := context.WithTimeout(ctx, 45*time.Second)
	defer cancel()
	err := d.check(ctx, db)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("it answered once but not again, as when a pooler's pool is too small: %w", err)
	}
	return err
}

// DSN returns the data source name for kine.
func (d *Database) DSN() string { return d.dialect.dsn() }

// Close closes the database.
func (d *Database) Close() error { return d.db.Close() }

// SetUp runs kine's own set-up with no other server doing so. makeSchema is checked before start may write:
// on MySQL kine takes a table that exists for a finished one, and makes the unique index last.
func (d *Database) SetUp(ctx context.Context, makeSchema, start func() error) error {
	unlock, err := d.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if err := d.dropUnfinished(ctx); err != nil {
		return err
	}
	if err := makeSchema(); err != nil {
		return err
	}
	if whole, err := d.dialect.whole(ctx, d.db); err != nil || !whole {
		return errors.Join(err, errors.New("the table kine has no unique index"))
	}
	return start()
}

func (d *Database) dropUnfinished(ctx context.Context) error {
	if whole, err := d.dialect.whole(ctx, d.db); err != nil || whole {
		return err
	}
	var rows int
	if d.db.QueryRowContext(ctx, "SELECT COUNT(*) FROM kine").Scan(&rows) != nil || rows > 0 {
		return nil //nolint:nilerr // there is no table, or one with data, which is not rove's to drop
	}
	_, err := d.db.ExecContext(ctx, "DROP TABLE kine")
	return err
}

func (d *Database) lock(ctx context.Context) (unlock func(), err error) {
	conn, err := d.db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	for held := false; !held; {
		if held, err = d.dialect.tryLock(ctx, conn); err != nil || !held && !observe.Sleep(ctx, 50*time.Millisecond) {
			return nil, errors.Join(err, ctx.Err(), conn.Close())
		}
	}
	holding, release := context.WithCancel(ctx)
	go func() {
		defer conn.Close() // which ends the session, since none is kept idle
		for observe.Sleep(holding, abandoned/4) {
			_ = conn.PingContext(holding)
		}
	}()
	return release, nil
}

func holds(ctx context.Context, db interface {
	QueryRowContext(context.Context, string, ...any) *sql.Row
}, query string) (yes bool, err error) {
	err = db.QueryRowContext(ctx, query).Scan(&yes)
	return yes, err
}

// inTransaction commits what work does, unless it fails.
func inTransaction(ctx context.Context, db *sql.DB, work func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := work(tx); err != nil {
		_ = tx.Rollback() // a connection that is lost rolls back too
		return err
	}
	return tx.Commit()
}
