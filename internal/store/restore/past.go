package restore

import (
	"context"
	"os"
	"time"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/cluster"
	"rove/internal/mesh/addrbook"
	"rove/internal/store/archive"
	"rove/internal/store/datastore"
)

// past is what is known of the cluster besides the snapshot. Any of it may be older than that.
type past struct {
	epoch    uint64
	revision int64
	// member is zero unless this disk is one.
	member    cluster.Member
	witnesses []witness
}

// witness is another copy of the cluster's documents, or of a part of them.
type witness struct {
	record cluster.Record
	roster cluster.Roster
	// These mean that the copy is known to have been written after the snapshot was taken.
	laterRecord, laterRoster bool
}

// readPast reads all that a disk knows of a snapshot's cluster.
func readPast(dir datadir.Dir, h archive.Header, trust cluster.Trust) (p past) {
	writtenSince := func(path string) bool {
		info, err := os.Stat(path)
		return err == nil && info.ModTime().After(h.Created.Add(time.Second)) // Created is rounded down
	}
	for _, folder := range dir.ServerFolders() {
		// The files in a folder that was set aside may be fresh copies of stale ones.
		inUse := string(folder) == dir.Server()
		record, err := fsutil.Load[cluster.Record](folder.Record())
		if err == nil && record.ID() == h.Cluster {
			roster, _ := fsutil.Load[cluster.Roster](folder.Roster())
			p.add(witness{record, roster, inUse && writtenSince(folder.Record()), inUse && writtenSince(folder.Roster())})
		} else if t, err := datastore.ReadToken(folder.Token()); err == nil && t.Pin == trust.CA.Digest() { // as after an uninstall
			p.add(witness{record: cluster.Record{ServerSecret: t.Secret}, laterRecord: inUse && writtenSince(folder.Token())})
		}
	}
	membership, _ := fsutil.Load[cluster.Membership](dir.Membership())
	if claim, err := membership.MembershipCert.Open(trust.CA); err == nil {
		p.member = claim.Member
		p.epoch = max(p.epoch, claim.Epoch)
	}
	book, _ := fsutil.Load[addrbook.Stored](dir.Book())
	for _, signed := range book.NodeInfos {
		if entry, err := signed.Open(trust.CA); err == nil {
			p.epoch = max(p.epoch, entry.Epoch)
		}
	}
	return p
}

func (p *past) add(w witness) {
	p.witnesses = append(p.witnesses, w)
	p.epoch = max(p.epoch, w.record.Epoch)
}

// addDatastore adds the documents of a datastore that holds the cluster. Damaged ones add nothing.
func (p *past) addDatastore(ctx context.Context, store datastore.Client, keys cluster.Record, h archive.Header) {
	if m, _, err := store.Dump(ctx, keys, p.revision); err == nil {
		later := p.revision > h.Revision
		p.add(witness{m.Record, m.Roster, later, later})
	}
}

// EpochAt returns the highest epoch in which a datastore can have been at a revision.
func EpochAt(revision int64) uint64 { return uint64(max(revision, 0) / revisionGap) }
