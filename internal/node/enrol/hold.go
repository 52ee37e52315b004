package enrol

import (
	"cmp"
	"fmt"

	"rove/internal/base/datadir"
	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/cluster"
	"rove/internal/cluster/token"
)

// hold keeps a new server from creating a cluster, because it has known one that may still run.
type hold struct {
	Why string `json:"why"`
	// Token, if set, is the fingerprint of the only token that the hold is for.
	Token string `json:"token,omitempty"`
}

// Held reports whether the server is to wait, rather than create a cluster.
func Held(dir datadir.Dir) bool { return fsutil.Exists(dir.Hold()) }

// held returns why a server with this token may not create a cluster.
func held(dir datadir.Dir, t token.Token) error {
	if !Held(dir) {
		return nil
	}
	h, _ := fsutil.Load[hold](dir.Hold()) // a damaged one still holds
	if h.Token != "" && h.Token != token.Fingerprint(t.Secret) {
		return nil
	}
	return fault.Errorf("this server will not create a cluster unasked: %s", cmp.Or(h.Why, "it has known another")).
		Remedy("to join a cluster, start rove with --server and --token, or with its --datastore-endpoint; to create one, run: rove reset --new-cluster")
}

// holdFor remembers a cluster that knows the token, which may be off by the next start.
func holdFor(dir datadir.Dir, id cluster.ID, t token.Token) error {
	if held(dir, t) != nil {
		return nil //nolint:nilerr // it is held already, and that reason stays
	}
	return fsutil.Save(dir.Hold(), hold{Why: fmt.Sprintf("cluster %s knows its token", id), Token: token.Fingerprint(t.Secret)})
}

// AllowNewCluster lets a new server create a cluster. One that is waiting goes on at once.
func AllowNewCluster(dir datadir.Dir) error {
	if err := datadir.CheckDisk(dir.Disks()...); err != nil {
		return err
	}
	if !dir.IsRoves() {
		return errNoNode(dir)
	}
	if Joined(dir) {
		return fault.Errorf("this node belongs to a cluster").Remedy("to leave that and create another, stop rove and run: rove reset --identity --new-cluster")
	}
	if err := fsutil.Remove(dir.Hold()); err != nil {
		return fault.Errorf("%w", err).Remedy("run the command with sudo")
	}
	return nil
}
