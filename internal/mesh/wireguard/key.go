package wireguard

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"rove/internal/base/fsutil"
	"rove/internal/cluster/identity"
	"rove/internal/mesh/wireguard/plan"
)

// storedKey says whose it is, so that a node which was removed does not come back with the key that it had.
type storedKey struct {
	Node    identity.ID `json:"node"`
	Private wgtypes.Key `json:"private"`
}

// EnsureKey returns a node's private key of this boot, which it makes if there is none.
func EnsureKey(dir plan.Dir, node identity.ID) (wgtypes.Key, error) {
	if stored, err := fsutil.Load[storedKey](dir.Key()); err == nil && stored.Node == node {
		return stored.Private, nil
	}
	private, err := wgtypes.GeneratePrivateKey()
	if err != nil {
		return wgtypes.Key{}, err
	}
	// Whoever can reach the sockets beside the key commands the process.
	if err := errors.Join(os.MkdirAll(filepath.Dir(string(dir)), 0o711), os.MkdirAll(string(dir), 0o700)); err != nil {
		return wgtypes.Key{}, fmt.Errorf("make a folder for WireGuard's key: %w", err)
	}
	if err := fsutil.Save(dir.Key(), storedKey{node, private}); err != nil {
		return wgtypes.Key{}, err
	}
	return private, nil
}
