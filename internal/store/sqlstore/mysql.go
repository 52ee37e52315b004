package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"strings"

	"github.com/go-sql-driver/mysql"
	"go.etcd.io/etcd/client/pkg/v3/transport"

	"rove/internal/config/dsn"
)

type mySQL struct{ dsn.Endpoint }

func (m mySQL) dsn() string {
	network := "tcp"
	if strings.HasPrefix(m.Address, "/") {
		network = "unix"
	}
	options := url.Values{"wait_timeout": {fmt.Sprint(abandoned.Seconds())}}
	maps.Copy(options, m.Options)
	return fmt.Sprintf("%s:%s@%s(%s)/%s?%s", m.User, m.Password, network, m.Address, m.Database, options.Encode())
}

func (m mySQL) open() (*sql.DB, error) {
	config, err := mysql.ParseDSN(m.dsn())
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnfit, err)
	}
	config.Logger = &mysql.NopLogger{}
	if m.TLS != (dsn.TLS{}) {
		if config.TLS, err = (transport.TLSInfo{TrustedCAFile: m.TLS.CA, CertFile: m.TLS.Cert, KeyFile: m.TLS.Key}).ClientConfig(); err != nil {
			return nil, err
		}
	}
	connector, err := mysql.NewConnector(config)
	return sql.OpenDB(connector), err
}

func (m mySQL) create(ctx context.Context, cause error) error {
	const unknownDatabase = 1049
	if e, ok := errors.AsType[*mysql.MySQLError](cause); !ok || e.Number != unknownDatabase {
		return cause
	}
	server := m
	server.Database = ""
	db, err := server.open()
	if err != nil {
		return err
	}
	defer db.Close()
	_, err = db.ExecContext(ctx, "CREATE DATABASE IF NOT EXISTS `"+m.Database+"`") // endpoint allows no ` in it
	return err
}

func (mySQL) check(ctx context.Context, db *sql.DB) error {
	var step, packet int
	var engine string
	var readOnly string
	err := db.QueryRowContext(ctx, `SELECT @@auto_increment_increment, @@max_allowed_packet, @@read_only, COALESCE(
		(SELECT engine FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = 'kine'), @@default_storage_engine)`).
		Scan(&step, &packet, &readOnly, &engine)
	switch {
	case err != nil:
		return err
	case step != 1:
		return fmt.Errorf("%w: revisions have to rise by one, and auto_increment_increment is %d; use a database with a single writer, and set it to 1", ErrUnfit, step)
	case !strings.EqualFold(engine, "InnoDB"):
		return fmt.Errorf("%w: it needs transactions, and the storage engine is %s; use InnoDB", ErrUnfit, engine)
	case packet < 4<<20:
		return fmt.Errorf("%w: large objects would not fit in max_allowed_packet, which is %d; set it to 4M or more", ErrUnfit, packet)
	case readOnly != "0" && readOnly != "OFF":
		return errors.New("it is read-only")
	}
	return nil
}

func (mySQL) tryLock(ctx context.Context, conn *sql.Conn) (bool, error) {
	return holds(ctx, conn, "SELECT GET_LOCK(CONCAT('rove ', CRC32(DATABASE())), 0)")
}

func (mySQL) whole(ctx context.Context, db *sql.DB) (bool, error) {
	return holds(ctx, db, `SELECT COUNT(*) > 0 FROM information_schema.statistics
		WHERE table_schema = DATABASE() AND table_name = 'kine' AND index_name = 'kine_name_prev_revision_uindex' AND non_unique = 0`)
}

// replace fills a second table. A rollback would not put the counter of IDs back, and kine would then set
// about filling the gap.
func (mySQL) replace(ctx context.Context, db *sql.DB, fill func(*sql.Tx, string) (int64, error)) error {
	for _, statement := range []string{"DROP TABLE IF EXISTS kine_restored, kine_replaced", "CREATE TABLE kine_restored LIKE kine"} {
		if _, err := db.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	if err := inTransaction(ctx, db, func(tx *sql.Tx) error { _, err := fill(tx, "kine_restored"); return err }); err != nil {
		return err
	}
	if _, err := db.ExecContext(ctx, "RENAME TABLE kine TO kine_replaced, kine_restored TO kine"); err != nil {
		return err
	}
	_, err := db.ExecContext(ctx, "DROP TABLE kine_replaced")
	return err
}

func (mySQL) placeholder(int) string { return "?" }
