package enrol

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"rove/internal/base/datadir"
	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/kube/component"
	"rove/internal/mesh/addrbook"
	"rove/internal/store/etcd"
)

// resetting is on disk while a reset is unfinished, so that a second try ends as the first would have.
type resetting struct {
	At time.Time `json:"at"`
	// Hold is zero if the server may create a cluster afterwards.
	Hold hold `json:"hold,omitzero"`
}

func errNoNode(dir datadir.Dir) error {
	return fault.Errorf("%s holds no node", dir).Remedy("check --data-dir")
}

// ResetIdentity makes the disk a new node's. Images, manifests and charts stay. A server's keys and data are not deleted
// but moved, to the folder that it returns.
func ResetIdentity(dir datadir.Dir) (kept string, err error) {
	if err := datadir.CheckDisk(dir.Disks()...); err != nil {
		return "", err
	}
	if used := !dir.IsNew() && fsutil.Exists(dir.Node()); !used && !Joined(dir) && !etcd.HasData(dir) {
		return "", errNoNode(dir)
	}
	lock, err := dir.Open()
	if err != nil {
		return "", err
	}
	defer lock.Close()
	stay, err := dir.Found()
	if err != nil {
		return "", err
	}
	r, err := fsutil.Load[resetting](dir.Resetting())
	if err != nil {
		r = beginReset(dir, time.Now())
	}
	if err := fsutil.Save(dir.Resetting(), r); err != nil {
		return "", err
	}
	stay = append(stay, dir.Manifests(), dir.Static(), dir.Resetting())
	kept = dir.SetAside(r.At)
	if err := setAside(dir, dir.Server(), kept, stay); err != nil {
		return "", fault.Errorf("%w", err).Remedy("nothing is lost; mend that, and run rove reset --identity again")
	}
	if err := forget(dir, r.Hold, stay); err != nil {
		return "", err
	}
	_ = syscall.Rmdir(kept) // if there was nothing to move
	if !fsutil.Exists(kept) {
		return "", nil
	}
	return kept, nil
}

func beginReset(dir datadir.Dir, now time.Time) resetting {
	r := resetting{At: dir.UnusedTime(now)}
	membership, _ := fsutil.Load[cluster.Membership](dir.Membership())
	claim, err := membership.MembershipCert.Open(membership.Trust.CA)
	switch {
	case !Joined(dir):
		r.Hold, _ = fsutil.Load[hold](dir.Hold())
	case err != nil && fsutil.Exists(dir.Record()):
		r.Hold.Why = "it was reset, and its files did not say whether its cluster had other servers"
	case err == nil && claim.IsServer():
		r.Hold.Why = whyHold(dir, claim, membership.Trust)
	}
	return r
}

// whyHold returns why a server's cluster may go on without it, or nothing if that ends with it.
func whyHold(dir datadir.Dir, self cluster.Claim, trust cluster.Trust) string {
	if identity.Fenced(dir.Node()) {
		return fmt.Sprintf("it was reset after cluster %s had refused it", trust.ID())
	}
	roster, _ := fsutil.Load[cluster.Roster](dir.Roster())
	servers := roster.Servers()
	lone := len(servers) == 1 && servers[0].ID() == self.ID()
	// A disk that was put back has heard of servers that its roster lacks.
	book, _ := fsutil.Load[addrbook.Stored](dir.Book())
	heard := slices.ContainsFunc(book.NodeInfos, func(signed addrbook.Signed) bool {
		peer, err := signed.Open(trust.CA)
		return err == nil && peer.IsServer() && peer.ID() != self.ID() && peer.Epoch >= self.Epoch && !slices.Contains(roster.Removed, peer.ID())
	})
	if !lone || heard || fsutil.Exists(dir.Yielding()) {
		return fmt.Sprintf("it was reset out of cluster %s, which may have other servers", trust.ID())
	}
	return ""
}

// setAside moves a folder's entries one by one, since the folder may be a mount point, or hold the user's files.
func setAside(dir datadir.Dir, from, to string, stay []string) error {
	for _, path := range datadir.Entries(from) {
		if slices.Contains(stay, path) {
			continue
		}
		if err := fsutil.MakeDir(to, 0o700); err != nil {
			return err
		}
		target := filepath.Join(to, filepath.Base(path))
		var err error
		if path == dir.Etcd() || path == filepath.Dir(dir.SQLite()) || holdsAny(path, stay) {
			err = setAside(dir, path, target, stay)
			_ = syscall.Rmdir(path) // a mount point or a link stays, and is used again
		} else {
			err = fsutil.Move(path, target)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func holdsAny(folder string, paths []string) bool {
	return slices.ContainsFunc(paths, func(path string) bool { return strings.HasPrefix(path, folder+"/") })
}

// forget deletes the node's key and what was issued to it, and ends the reset.
func forget(dir datadir.Dir, h hold, stay []string) (err error) {
	files := slices.DeleteFunc(datadir.Entries(dir.Agent()), func(path string) bool {
		info, err := os.Stat(path)
		// Without containerd's configuration, nothing could stop the containers that are still running.
		return err == nil && info.IsDir() || path == component.ContainerdConfig(dir)
	})
	for _, path := range slices.Concat(files, datadir.Entries(dir.Node())) {
		if !slices.Contains(stay, path) {
			err = errors.Join(err, fsutil.Remove(path))
		}
	}
	if err == nil && h != (hold{}) {
		err = fsutil.Save(dir.Hold(), h)
	}
	if err == nil {
		err = fsutil.Remove(dir.Resetting())
	}
	_ = syscall.Rmdir(dir.Node())
	return err
}
