package identity

import (
	"path/filepath"

	"rove/internal/base/fsutil"
)

// Replace makes the node in dir a new one, with this key, and lifts its fence. It can be repeated. The count of starts goes
// on, since the serials of node info follow from it.
func Replace(dir string, key Key) error {
	if err := saveKey(filepath.Join(dir, keyFile), key); err != nil {
		return err
	}
	return fsutil.Remove(filepath.Join(dir, fenceFile))
}
