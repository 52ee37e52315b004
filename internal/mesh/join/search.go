package join

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"rove/internal/base/observe"
	"rove/internal/cluster"
)

// slowAnswer is how long a round waits for every target. It lets a dial time out.
const slowAnswer = 1600 * time.Millisecond

// Search is a new node's hunt for its cluster.
type Search struct {
	Applicant
	// Targets returns the host:port pairs that a person has named. Whichever cluster answers there is the node's.
	Targets func() []string
	// LAN, if any, is running, and offers more. Only a cluster that knows the token counts there.
	LAN *LAN
	// MayCreate lets the search give up if no cluster answers.
	MayCreate bool
	// Voter, if any, takes part in an election meanwhile.
	Voter *Voter
	// Hold, if set, returns why this server may neither create a cluster nor vote just now.
	Hold func() error
	// Met, if set, is told once of each cluster that proves the token without admitting the node, and of each on the LAN
	// that has another.
	Met func(id cluster.ID, knowsToken bool)
	// Waiting is told why each round came to nothing.
	Waiting func(why string)
}

// Run asks until a server welcomes the node or refuses it for good. A result with no welcome means that
// this node is to create the cluster.
func (s Search) Run(ctx context.Context) (Result, error) {
	q := newInquiry(ctx, s.Transport)
	defer q.close()
	found, told := newFindings(s.Pin != ""), map[cluster.ID]bool{}
	began, wasHeld := time.Now(), false
	// A cluster that a person has named goes first: another with the same token might be quicker to admit the node.
	var later *LAN
	if s.LAN != nil && s.namedClusterAnswers(ctx) {
		later, s.LAN = s.LAN, nil
	}
	for {
		held := s.held()
		if wasHeld && held == nil { // a person has said that what was found no longer counts
			found, told = newFindings(s.Pin != ""), map[cluster.ID]bool{}
		}
		wasHeld = held != nil
		poll, why, err := s.vote()
		if err != nil || poll != nil && poll.Ballot.Won {
			return Result{}, err
		}
		searched := s.searched(began)
		q.ask(s.targets(), s.petitioning(poll))
		v := found.weigh(q.gather(time.After(slowAnswer)), time.Now())
		if later != nil && (attempt{err: v.refused}).refusesToken() {
			s.LAN, later = later, nil
			continue
		}
		mayCreate := searched && held == nil && (s.MayCreate || s.Voter != nil)
		mayFail := searched || s.LAN == nil
		if v.alone && mayCreate || v.refused != nil && mayFail {
			// The slowest answer may be the one that counts: a server with no quorum takes seconds.
			v = found.weigh(q.gather(nil), time.Now())
		}
		s.tell(found, told)
		switch {
		case v.welcome != nil:
			return *v.welcome, nil
		case ctx.Err() != nil:
			return Result{}, context.Cause(ctx)
		case v.refused != nil && mayFail:
			return Result{}, v.refused
		case s.Voter != nil:
			s.Voter.allow(v.alone && mayCreate)
		case v.alone && mayCreate:
			return Result{}, nil
		}
		why = strings.Join(append([]string{why}, v.reasons...), "; ")
		if held != nil {
			why += "; " + held.Error()
		}
		s.Waiting(why)
		if !observe.Sleep(ctx, pause(time.Since(began))) {
			return Result{}, context.Cause(ctx)
		}
	}
}

// namedClusterAnswers reports whether there is a cluster at one of the places that a person has named.
func (s Search) namedClusterAnswers(ctx context.Context) bool {
	s.LAN = nil
	targets := s.targets()
	if len(targets) == 0 {
		return false
	}
	q := newInquiry(ctx, s.Transport)
	defer q.close()
	q.ask(targets, s.looking)
	return slices.ContainsFunc(q.gather(time.After(slowAnswer)), attempt.foundCluster)
}

// looking is the question that asks for nothing, and proves no token.
func (s Search) looking(ctx context.Context, to netip.AddrPort, _ bool) (Result, error) {
	return s.look(ctx, to)
}

func (a attempt) foundCluster() bool { return a.Cluster != "" }

// vote returns this server's part in the election, if there is one, and what the search is waiting for.
func (s Search) vote() (poll *Poll, why string, err error) {
	if s.Voter == nil {
		return nil, "waiting for a server", nil
	}
	own, present, err := s.Voter.step()
	return &own, fmt.Sprintf("waiting for a cluster, or for %d new servers to elect the first (%d present)", own.Expect, present), err
}

func (s Search) searched(began time.Time) bool {
	return time.Since(began) > lookFor && (s.LAN == nil || s.LAN.Searched())
}

func (s Search) held() error {
	if s.Hold == nil {
		return nil
	}
	return s.Hold()
}

func (s Search) tell(found *findings, told map[cluster.ID]bool) {
	for _, clusters := range []map[cluster.ID]bool{found.proved, found.strangers} {
		for id := range clusters {
			if knew, said := told[id]; s.Met != nil && (!said || knew != found.proved[id]) {
				told[id] = found.proved[id]
				s.Met(id, found.proved[id])
			}
		}
	}
}

func (s Search) targets() (targets []target) {
	named := s.Targets()
	if s.Voter != nil {
		named = slices.Concat(named, s.Voter.addresses())
	}
	for _, address := range named {
		targets = append(targets, target{address: address, named: true})
	}
	if s.LAN == nil {
		return targets
	}
	for _, address := range s.LAN.Candidates() {
		if !slices.Contains(named, address) {
			targets = append(targets, target{address: address})
		}
	}
	return targets
}

// petitioning returns the question of a node that wants to join, and passes what it learns on to the voter at once.
func (s Search) petitioning(poll *Poll) question {
	return func(ctx context.Context, to netip.AddrPort, named bool) (Result, error) {
		r, err := s.Ask(ctx, to, poll)
		if s.Voter == nil {
			return r, err
		}
		if r.InCluster && (named || r.Proved) {
			s.Voter.abstain()
		}
		if r.Poll != nil {
			_, err = s.Voter.hear(r.Server, *r.Poll, r.Remote)
		}
		return r, err
	}
}

// Locate reports whether a server of the pinned cluster answers. It asks for nothing, and proves no token.
func (s Search) Locate(ctx context.Context) bool {
	q := newInquiry(ctx, s.Transport)
	defer q.close()
	for began := time.Now(); ; {
		searched := s.searched(began)
		q.ask(s.targets(), s.looking)
		if slices.ContainsFunc(q.gather(time.After(slowAnswer)), attempt.foundCluster) {
			return true
		}
		if searched || !observe.Sleep(ctx, pause(0)) {
			return slices.ContainsFunc(q.gather(nil), attempt.foundCluster)
		}
	}
}

// Announce is for an elected first server: it keeps calling on the new servers, which so learn where it is
// even if it has moved, until done.
func (s Search) Announce(ctx context.Context, done func() bool) {
	s.LAN = nil
	q := newInquiry(ctx, s.Transport)
	defer q.close()
	for !done() && observe.Sleep(ctx, time.Second) {
		if own, _, err := s.Voter.step(); err == nil {
			q.ask(s.targets(), s.petitioning(&own))
			q.gather(time.After(slowAnswer))
		}
	}
}
