package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"net/url"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"rove/internal/config/dsn"
)

const idleTimeout = "idle_in_transaction_session_timeout"

type postgres struct {
	dsn.Endpoint
	// pooled is a database behind a pooler that refuses idleTimeout as a start-up parameter.
	pooled bool
}

func (p postgres) dsn() string {
	options := url.Values{}
	if !p.pooled {
		options.Set(idleTimeout, fmt.Sprint(abandoned.Milliseconds()))
	}
	for option, path := range map[string]string{"sslrootcert": p.TLS.CA, "sslcert": p.TLS.Cert, "sslkey": p.TLS.Key} {
		if path != "" {
			options.Set(option, path)
			options.Set("sslmode", "verify-full")
		}
	}
	maps.Copy(options, p.Options)
	u := url.URL{User: url.UserPassword(p.User, p.Password), Host: p.Address, Path: "/" + p.Database, RawQuery: options.Encode()}
	return u.String()[len("//"):]
}

func (p postgres) open() (*sql.DB, error) {
	config, err := pgx.ParseConfig("postgres://" + p.dsn())
	if e, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		return nil, fmt.Errorf("%w: its options are faulty: %w", ErrUnfit, e.Unwrap()) // the rest quotes the DSN
	} else if err != nil {
		return nil, err
	}
	return stdlib.OpenDB(*config), nil
}

func (p postgres) create(ctx context.Context, cause error) error {
	if e, ok := errors.AsType[*pgconn.PgError](cause); !ok || e.Code != pgerrcode.InvalidCatalogName {
		return cause
	}
	server := p
	server.Database = "postgres"
	db, err := server.open()
	if err != nil {
		return err
	}
	defer db.Close()
	_, err = db.ExecContext(ctx, "CREATE DATABASE "+pgx.Identifier{p.Database}.Sanitize())
	return err
}

func (postgres) check(ctx context.Context, db *sql.DB) error {
	if err := checkPooling(ctx, db); err != nil {
		return blamePooling(err)
	}
	var readOnly, uneven bool
	err := db.QueryRowContext(ctx, `SELECT current_setting('transaction_read_only')::boolean,
		EXISTS (SELECT FROM pg_sequence WHERE seqrelid = to_regclass('kine_id_seq') AND (seqincrement <> 1 OR seqcache <> 1))`).Scan(&readOnly, &uneven)
	switch {
	case err == nil && uneven:
		return fmt.Errorf("%w: revisions have to rise by one; run ALTER SEQUENCE kine_id_seq INCREMENT 1 CACHE 1", ErrUnfit)
	case err == nil && readOnly:
		return errors.New("it is read-only")
	}
	return blamePooling(err)
}

// tryLock locks within a transaction, which is what the database's timeout covers.
func (p postgres) tryLock(ctx context.Context, conn *sql.Conn) (bool, error) {
	begin := "BEGIN"
	if p.pooled {
		begin += fmt.Sprintf("; SET LOCAL %s = %d", idleTimeout, abandoned.Milliseconds())
	}
	if _, err := conn.ExecContext(ctx, begin); err != nil {
		return false, err
	}
	held, err := holds(ctx, conn, "SELECT pg_try_advisory_xact_lock(hashtext('rove'))")
	if err == nil && !held {
		_, err = conn.ExecContext(ctx, "ROLLBACK")
	}
	return held, err
}

func (postgres) whole(ctx context.Context, db *sql.DB) (bool, error) {
	return holds(ctx, db, "SELECT EXISTS (SELECT FROM pg_index WHERE indexrelid = to_regclass('kine_name_prev_revision_uindex') AND indisunique AND indisvalid)")
}

func (postgres) replace(ctx context.Context, db *sql.DB, fill func(*sql.Tx, string) (int64, error)) error {
	return inTransaction(ctx, db, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, "TRUNCATE kine"); err != nil {
			return err
		}
		last, err := fill(tx, "kine")
		if err != nil {
			return err
		}
		// Unlike setval, this is undone by a rollback. Without statistics, each of the first reads would scan the table.
		_, err = tx.ExecContext(ctx, fmt.Sprintf("ALTER SEQUENCE kine_id_seq RESTART WITH %d; ANALYZE kine", last+1))
		return err
	})
}

func (postgres) placeholder(n int) string { return fmt.Sprint("$", n) }
