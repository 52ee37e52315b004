package join

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"sync"
	"time"

	"rove/internal/base/failpoint"
	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/cluster/identity"
	"rove/internal/cluster/token"
	"rove/internal/mesh/join/election"
)

// hearsayLife is how long a server that has gone quiet still counts as present.
const hearsayLife = 10 * time.Second

// Voter takes a new server through an election, keeping its ballot on disk.
type Voter struct {
	self identity.ID
	key  token.Key
	path string

	mu    sync.Mutex
	own   Poll
	heard map[identity.ID]hearsay
	// The ballot stands still unless the search allows it to move, and for good once a cluster has been seen.
	allowed, sawCluster bool
}

type hearsay struct {
	ballot election.Ballot
	addr   netip.AddrPort
	at     time.Time
}

// NewVoter resumes the ballot at path, if there is one.
func NewVoter(self identity.ID, key token.Key, path string, expect int, port uint16) (*Voter, error) {
	ballot, err := fsutil.Load[election.Ballot](path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fault.Errorf("this server's vote for the first server: %w", err).Remedy("run rove reset --identity on each new server")
	}
	return &Voter{self: self, key: key, path: path, own: Poll{expect, ballot, port}, heard: map[identity.ID]hearsay{}}, nil
}

// hear takes another server's poll, and returns this one's after it.
func (v *Voter) hear(id identity.ID, poll Poll, addr netip.AddrPort) (Poll, error) {
	v.mu.Lock()
	if poll.Expect != v.own.Expect {
		defer v.mu.Unlock()
		return Poll{}, fmt.Errorf("bootstrap-expect is %d on one server and %d on the other", v.own.Expect, poll.Expect)
	}
	if id != v.self {
		v.heard[id] = hearsay{poll.Ballot, addr, time.Now()}
	}
	v.mu.Unlock()
	poll, _, err := v.step()
	return poll, err
}

// step returns this server's poll, once it is on disk, and how many new servers are present.
func (v *Voter) step() (own Poll, present int, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	ballots := map[identity.ID]election.Ballot{}
	for id, h := range v.heard {
		if time.Since(h.at) < hearsayLife {
			ballots[id] = h.ballot
		}
	}
	if v.sawCluster || !v.allowed {
		return v.own, len(ballots) + 1, nil
	}
	if next := v.own.Ballot.Step(v.self, v.own.Expect, ballots); next != v.own.Ballot {
		if err := fsutil.Save(v.path, next); err != nil {
			return v.own, 0, err
		}
		v.own.Ballot = next
		if next.Won {
			failpoint.Reach("election/won")
		}
		failpoint.Reach("election/voted")
	}
	return v.own, len(ballots) + 1, nil
}

func (v *Voter) allow(allowed bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.allowed = allowed
}

func (v *Voter) abstain() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.sawCluster = true
}

// addresses returns where the other servers were last heard from, which for one that has moved is news.
func (v *Voter) addresses() (targets []string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, h := range v.heard {
		targets = append(targets, h.addr.String())
	}
	return targets
}
