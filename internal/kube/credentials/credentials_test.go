package credentials

import (
	"context"
	"crypto/ecdsa"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"rove/internal/base/clock"
	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/cluster/pki"
)

func skipDays(t *testing.T, days int) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "offset")
	must(t, os.WriteFile(path, fmt.Appendf(nil, "%dh", 24*days), 0o600))
	t.Setenv(clock.Variable, path)
}

func TestEnsureReplacesOnlyWhatIsNotCurrent(t *testing.T) {
	for name, row := range map[string]struct {
		change   func(*testing.T, *Bundle)
		replaced bool
	}{
		"as it was":    {func(*testing.T, *Bundle) {}, false},
		"a month old":  {func(t *testing.T, _ *Bundle) { skipDays(t, 30) }, false},
		"near its end": {func(t *testing.T, _ *Bundle) { skipDays(t, 340) }, true},
		"a new name":   {func(_ *testing.T, b *Bundle) { b.Leaf.Hosts = []string{"a", "b"} }, true},
		"a new CA":     {func(t *testing.T, b *Bundle) { *b = Local(b.Path, newCA(t), b.Leaf) }, true},
		"cut short":    {func(t *testing.T, b *Bundle) { must(t, os.Truncate(b.Path, 700)) }, true},
	} {
		t.Run(name, func(t *testing.T) {
			b := Local(filepath.Join(t.TempDir(), "api.pem"), newCA(t), pki.Leaf{Name: "api", Hosts: []string{"a"}})
			must(t, Ensure(t.Context(), b))
			row.change(t, &b)
			before, _ := os.ReadFile(b.Path)
			must(t, Ensure(t.Context(), b))
			after, _ := os.ReadFile(b.Path)
			if replaced := string(before) != string(after); replaced != row.replaced || b.Standing() != pki.Current {
				t.Errorf("replaced is %v, and its standing %v", replaced, b.Standing())
			}
		})
	}
}

func TestFailedRotationKeepsTheFileAndGoesOn(t *testing.T) {
	ca := newCA(t)
	failing := Local(filepath.Join(t.TempDir(), "a.pem"), ca, pki.Leaf{Name: "a", Client: true})
	next := Local(filepath.Join(t.TempDir(), "b.pem"), ca, pki.Leaf{Name: "b", Client: true})
	must(t, Ensure(t.Context(), failing))
	noServer := errors.New("no server")
	failing.Issue = func(context.Context, pki.Leaf, *ecdsa.PublicKey) ([]byte, error) { return nil, noServer }
	if err := Rotate(t.Context(), failing, next); !errors.Is(err, noServer) || failing.Standing() != pki.Current || next.Standing() != pki.Current {
		t.Errorf("got %v and %v: %v", failing.Standing(), next.Standing(), err)
	}
}

func TestInventory(t *testing.T) {
	dir := datadir.Dir(t.TempDir())
	must(t, Ensure(t.Context(), Local(dir.Server("tls", "api.pem"), newCA(t), pki.Leaf{Name: "api", Client: true})))
	must(t, fsutil.WriteAll(map[string][]byte{dir.Agent("kubelet.pem"): nil, dir.Agent("client-ca.crt"): nil}))
	for days, want := range map[int]string{0: "", 300: "", 350: "expires soon", 400: "has expired"} {
		skipDays(t, days)
		var got string
		for _, held := range Inventory(dir) {
			got += held.Name + "(" + held.Problem() + ")"
		}
		if got != "api("+want+")kubelet(is damaged)" {
			t.Errorf("after %d days: %s", days, got)
		}
	}
}
