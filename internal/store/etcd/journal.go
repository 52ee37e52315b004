package etcd

import (
	"path/filepath"
	"sync"
	"time"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/cluster/identity"
	"rove/internal/store/etcd/history"
)

// journal holds this server's history. Its file lies among etcd's own, so that no copy has one without the other.
type journal struct {
	dir  datadir.Dir
	self identity.ID
	// run names this start.
	run string

	mu    sync.Mutex
	known history.History
	// saved is when this run was last noted.
	saved time.Time
}

func (j *journal) path() string { return filepath.Join(j.dir.EtcdMember(), "rove-history.json") }

// load reads the file. Without one, the server counts as behind wherever it has been seen, which is safe.
func (j *journal) load() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.known, _ = fsutil.Load[history.History](j.path())
}

func (j *journal) get() history.History {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.known
}

// learn adds what a peer knows whose history is together with this one. That is saved with the next note.
func (j *journal) learn(peer history.History) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.known = j.known.Merge(peer)
}

// flush saves what has been learnt.
func (j *journal) flush() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.save(j.known)
}

// note records how far this run has come, unless it did so less than every ago.
func (j *journal) note(index uint64, servers []identity.ID, every time.Duration) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.saved.IsZero() && time.Since(j.saved) < every {
		return nil
	}
	if err := j.save(j.known.Only(servers).Note(j.self, j.run, index)); err != nil {
		return err
	}
	j.saved = time.Now()
	return nil
}

// renew records that this server has become a voter, with a fresh copy of the data.
func (j *journal) renew() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.save(j.known.Renew(j.self, j.run))
}

// adopt takes what the peers know, also of this server.
func (j *journal) adopt(peers []history.Report) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	next := j.known
	for _, peer := range peers {
		next = next.Merge(peer.History)
	}
	return j.save(next)
}

// save writes before anyone is told: a peer must never have seen more of this server than its disk holds.
func (j *journal) save(next history.History) error {
	if err := fsutil.Save(j.path(), next); err != nil {
		return err
	}
	j.known = next
	return nil
}
