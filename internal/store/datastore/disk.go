package datastore

import (
	"bytes"
	"errors"
	"slices"

	"rove/internal/base/datadir"
	"rove/internal/base/failpoint"
	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
)

// Commit makes a new server a member. Writing the record is the one step that does so.
func Commit(dir datadir.Dir, record cluster.Record, roster cluster.Roster, self identity.ID) error {
	if err := fsutil.Save(dir.Roster(), roster); err != nil {
		return err
	}
	if err := fsutil.Save(dir.Record(), record); err != nil {
		return err
	}
	failpoint.Reach("bootstrap/committed")
	_, err := Load(dir, self)
	return err
}

// Disk is what a server that has committed knows with no datastore.
type Disk struct {
	Record     cluster.Record
	Roster     cluster.Roster
	Membership cluster.Membership
}

// Load reads what Commit wrote, and finishes its work. The roster's copy and the membership each stand
// in for the other if one is damaged.
func Load(dir datadir.Dir, self identity.ID) (d Disk, err error) {
	if d.Record, err = fsutil.Load[cluster.Record](dir.Record()); err == nil {
		err = d.Record.Validate()
	}
	if err != nil {
		return d, fault.Errorf("the cluster's keys in %s cannot be used: %w", dir.Record(), err).
			Remedy("copy that file from another server of the cluster, or from a backup")
	}
	d.Roster, _ = fsutil.Load[cluster.Roster](dir.Roster())
	entry, listed := d.Roster.ByID(self)
	if !listed {
		if slices.Contains(d.Roster.Removed, self) {
			return d, cluster.Refuse(cluster.Removed, "this server was removed from the cluster")
		}
		kept, _ := fsutil.Load[cluster.Membership](dir.Membership())
		claim, err := kept.Open(self)
		if err != nil {
			return d, fault.Errorf("neither %s nor %s says which member this is", dir.Roster(), dir.Membership()).
				Remedy("copy the first from another server of the cluster, or from a backup")
		}
		entry.Member = claim.Member
		d.Roster.Entries = append(d.Roster.Entries, entry)
	}
	if d.Membership, err = d.Record.Membership(entry.Member); err != nil {
		return d, err
	}
	if kept, _ := fsutil.Load[cluster.Membership](dir.Membership()); bytes.Equal(kept.MembershipCert.Claim, d.Membership.MembershipCert.Claim) {
		if _, err := kept.Open(self); err == nil {
			d.Membership = kept // as good as the new one, whose signature differs only by chance
		}
	}
	return d, errors.Join(fsutil.Save(dir.Membership(), d.Membership), WriteTokens(dir, d.Record), fsutil.Remove(dir.PendingRecord()))
}
