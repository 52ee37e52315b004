package join

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/mesh/wire"
)

// createAfter is how long a server looks for a cluster before it creates one, or votes for the first server.
const createAfter = 3 * time.Second

// Search is a new node's hunt for its cluster.
type Search struct {
	Applicant
	// Targets returns the host:port pairs to ask.
	Targets func() []string
	// MayCreate lets the search give up if no cluster answers.
	MayCreate bool
	// Voter, if any, takes part in an election meanwhile.
	Voter *Voter
	// Waiting is told why each round came to nothing.
	Waiting func(why string)
}

// Run asks until a server welcomes the node or refuses it for good. A result with no welcome means that
// this node is to create the cluster.
func (s Search) Run(ctx context.Context) (Result, error) {
	sawCluster := false
	for began := time.Now(); ; {
		var poll *Poll
		why := "waiting for a server"
		if s.Voter != nil {
			own, present, err := s.Voter.step()
			if err != nil || own.Ballot.Won {
				return Result{}, err
			}
			poll, why = &own, fmt.Sprintf("waiting for a cluster, or for %d new servers to elect the first (%d present)", own.Expect, present)
		}

		var reasons []string
		var refused error
		hope := false
		for _, a := range s.round(ctx, poll) {
			if a.Welcome != nil {
				return a.Result, nil
			}
			sawCluster = sawCluster || a.InCluster
			if refusal, ok := errors.AsType[*cluster.Refusal](a.err); ok && refusal.Reason != cluster.Busy {
				refused = fmt.Errorf("cannot join through %s: %w", a.target, refusal)
			} else if a.err != nil {
				hope = hope || a.InCluster
				reasons = append(reasons, fmt.Sprintf("%s: %s", a.target, brief(a.err)))
			}
		}
		switch {
		case refused != nil && !hope:
			return Result{}, refused
		case s.MayCreate && !sawCluster && time.Since(began) > createAfter && ctx.Err() == nil:
			return Result{}, nil
		}
		slices.Sort(reasons)
		s.Waiting(strings.Join(append([]string{why}, slices.Compact(reasons)...), "; "))
		if !observe.Sleep(ctx, min(250*time.Millisecond+time.Since(began)/60, 2*time.Second)) {
			return Result{}, context.Cause(ctx)
		}
	}
}

// Announce is for an elected first server: it keeps calling on the new servers, which so learn where it is
// even if it has moved, until done.
func (s Search) Announce(ctx context.Context, done func() bool) {
	for !done() && observe.Sleep(ctx, time.Second) {
		if own, _, err := s.Voter.step(); err == nil {
			s.round(ctx, &own)
		}
	}
}

type attempt struct {
	Result
	target string
	err    error
}

// round asks every address of every target at once, and stops at the first welcome.
func (s Search) round(ctx context.Context, poll *Poll) (attempts []attempt) {
	ctx, enough := context.WithCancel(ctx)
	defer enough()
	targets := s.Targets()
	if s.Voter != nil {
		targets = slices.Concat(targets, s.Voter.addresses())
	}
	var wg sync.WaitGroup
	var mu sync.Mutex
	record := func(a attempt) {
		if a.InCluster && s.Voter != nil {
			s.Voter.abstain()
		}
		if a.Poll != nil {
			_, a.err = s.Voter.hear(a.Server, *a.Poll, a.Remote)
		}
		mu.Lock()
		defer mu.Unlock()
		if attempts = append(attempts, a); a.Welcome != nil {
			enough()
		}
	}
	for _, target := range slices.Compact(slices.Sorted(slices.Values(targets))) {
		wg.Go(func() {
			addrs, err := wire.OrSystem(s.Transport).Resolve(ctx, target)
			if err != nil {
				record(attempt{target: target, err: errors.New("the name does not resolve")})
			}
			for _, addr := range addrs {
				wg.Go(func() {
					result, err := s.Ask(ctx, addr, poll)
					record(attempt{result, target, err})
				})
			}
		})
	}
	wg.Wait()
	return attempts
}

// brief leaves out the addresses that network errors repeat, which also differ from one try to the next.
func brief(err error) string {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err
	}
	return err.Error()
}
