package enrol

import (
	"rove/internal/base/datadir"
	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/config"
	"rove/internal/store/datastore"
)

// Load reads a disk that belongs to a cluster. Only a server's has a record and a roster.
func Load(c config.Config, id identity.ID) (disk datastore.Disk, member cluster.Member, err error) {
	dir := c.DataDir
	if c.IsServer() {
		if disk, err = datastore.Load(dir, id); err != nil {
			return disk, member, err
		}
	} else {
		disk.Membership, _ = fsutil.Load[cluster.Membership](dir.Membership()) // Open finds what is wrong
	}
	claim, err := disk.Membership.Open(id)
	if err != nil {
		return disk, member, fault.Errorf("%s is damaged: %w", dir.Membership(), err).
			Remedy("delete that file and start with --server and --token: the cluster still knows this node's key")
	}
	return disk, claim.Member, nil
}

// MemberID returns that of the member that a disk is, or nothing.
func MemberID(dir datadir.Dir) identity.ID {
	membership, err := fsutil.Load[cluster.Membership](dir.Membership())
	if err != nil || membership.Trust.Validate() != nil {
		return ""
	}
	claim, err := membership.MembershipCert.Open(membership.Trust.CA)
	if err != nil {
		return ""
	}
	return claim.ID()
}
