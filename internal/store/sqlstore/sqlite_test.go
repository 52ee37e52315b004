package sqlstore

import (
	"path/filepath"
	"testing"

	"rove/internal/config/dsn"
)

func TestSQLiteSyncsEveryCommit(t *testing.T) {
	d, err := Open(t.Context(), dsn.Endpoint{Kind: dsn.SQLite, Address: filepath.Join(t.TempDir(), "new folder", "state.db")})
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	if full, err := holds(t.Context(), d.db, "SELECT synchronous = 2 FROM pragma_synchronous"); err != nil || !full {
		t.Fatalf("synchronous is not FULL: %v", err)
	}
}
