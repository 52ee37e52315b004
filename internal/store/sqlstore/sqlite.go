package sqlstore

import (
	"context"
	"database/sql"
	"os"
	"path/filepath"

	_ "modernc.org/sqlite" // the driver

	"rove/internal/base/fsutil"
	"rove/internal/config/dsn"
)

type sqlite struct{ dsn.Endpoint }

// dsn asks for a sync at every commit. With kine's own choice, a power cut can lose acknowledged writes.
func (s sqlite) dsn() string {
	return s.Address + "?_pragma=busy_timeout(30000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_txlock=immediate"
}

func (s sqlite) open() (*sql.DB, error) {
	if err := fsutil.MakeDir(filepath.Dir(s.Address), 0o700); err != nil {
		return nil, err
	}
	if _, err := os.Stat(s.Address); err != nil { // SQLite would let everyone read it
		if err := fsutil.Write(s.Address, nil, fsutil.Private); err != nil {
			return nil, err
		}
	}
	return sql.Open("sqlite", s.dsn())
}

func (sqlite) create(_ context.Context, cause error) error { return cause }

func (sqlite) check(context.Context, *sql.DB) error { return nil }

// tryLock has nobody to keep out: one server has the file.
func (sqlite) tryLock(context.Context, *sql.Conn) (bool, error) { return true, nil }

func (sqlite) whole(ctx context.Context, db *sql.DB) (bool, error) {
	return holds(ctx, db, "SELECT COUNT(*) > 0 FROM sqlite_schema WHERE name = 'kine_name_prev_revision_uindex'")
}

func (sqlite) replace(ctx context.Context, db *sql.DB, fill func(*sql.Tx, string) (int64, error)) error {
	return inTransaction(ctx, db, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, "DELETE FROM kine"); err != nil {
			return err
		}
		_, err := fill(tx, "kine")
		return err
	})
}

func (sqlite) placeholder(int) string { return "?" }
