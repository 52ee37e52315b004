package sqlstore

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
)

// refusesIdleTimeout reports whether an error is PgBouncer's refusal of rove's start-up parameter.
func refusesIdleTimeout(err error) bool {
	return err != nil && strings.Contains(err.Error(), "unsupported startup parameter: "+idleTimeout)
}

// checkPooling fails behind a pooler that breaks transactions or prepared statements. kine needs both.
func checkPooling(ctx context.Context, db *sql.DB) error {
	// Other clients of the pool may by chance leave one try the session that it had.
	for range 3 {
		if err := tryPrepared(ctx, db); err != nil {
			return err
		}
	}
	return nil
}

// blamePooling turns the errors that such a pooler causes into a refusal.
func blamePooling(err error) error {
	e, fromServer := errors.AsType[*pgconn.PgError](err)
	switch {
	case !fromServer:
	case e.Code == pgerrcode.InvalidSQLStatementName, e.Code == pgerrcode.DuplicatePreparedStatement:
		return fmt.Errorf("%w: its pooler loses prepared statements, as PgBouncer does with pool_mode = transaction; set pool_mode = session", ErrUnfit)
	case strings.Contains(e.Message, "statement pooling"):
		return fmt.Errorf("%w: its pooler allows no transactions, as PgBouncer with pool_mode = statement; set pool_mode = session", ErrUnfit)
	}
	return err
}

// tryPrepared runs a statement while another client's transaction holds a session. A pooler that shares sessions gives
// that client the one that was freed last, which is where the statement was prepared.
func tryPrepared(ctx context.Context, db *sql.DB) error {
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	query := "SELECT 1 -- " + rand.Text() // the driver names a statement by its text
	statement, err := conn.PrepareContext(ctx, query)
	if err != nil {
		return err
	}
	defer statement.Close()
	return inTransaction(ctx, db, func(other *sql.Tx) error {
		if _, err := other.PrepareContext(ctx, query); err != nil {
			return err
		}
		var one int
		return statement.QueryRowContext(ctx).Scan(&one)
	})
}
