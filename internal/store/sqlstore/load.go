package sqlstore

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"rove/internal/store/archive"
)

// Load replaces all that kine holds with the entries, at revisions after base. It does all of that or none.
func (d *Database) Load(ctx context.Context, base int64, entries archive.Entries) error {
	return d.dialect.replace(ctx, d.db, func(tx *sql.Tx, table string) (last int64, err error) {
		last = base
		// This row tells watchers of any earlier revision that it is gone.
		if err := d.insert(ctx, tx, table, [][]any{{base, "compact_rev_key", base, 0, []byte{}}}); err != nil {
			return 0, err
		}
		err = entries.InBatches(func(batch []archive.Entry) error {
			rows := make([][]any, len(batch))
			for i, e := range batch {
				last++
				rows[i] = []any{last, e.Key, 0, e.TTL(), e.Value}
			}
			return d.insert(ctx, tx, table, rows)
		})
		return last, err
	})
}

// insert adds rows of ID, name, previous revision, lease and value, each as the creation of its key.
func (d *Database) insert(ctx context.Context, tx *sql.Tx, table string, rows [][]any) error {
	var tuples []string
	var values []any
	for _, row := range rows {
		var marks []string
		for _, value := range row {
			values = append(values, value)
			marks = append(marks, d.dialect.placeholder(len(values)))
		}
		tuples = append(tuples, "(1, 0, "+strings.Join(marks, ", ")+")")
	}
	_, err := tx.ExecContext(ctx, fmt.Sprintf("INSERT INTO %s (created, deleted, id, name, prev_revision, lease, value) VALUES %s", table, strings.Join(tuples, ", ")), values...)
	return err
}
