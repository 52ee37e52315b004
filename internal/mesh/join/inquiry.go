package join

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"rove/internal/mesh/wire"
)

// strangerRest is how long a server on the LAN that has refused the token is left in peace.
const strangerRest = time.Minute

// target is a host:port to ask.
type target struct {
	address string
	// named means that a person, or a new server with the token, gave it. Others were merely heard of.
	named bool
}

// attempt is what came of asking at one of a target's addresses.
type attempt struct {
	Result
	target
	err error
	at  time.Time
}

// inquiry asks many targets at once, each at its own pace, so that a slow one holds up no other.
type inquiry struct {
	ctx       context.Context
	end       context.CancelFunc
	transport wire.Transport

	workers sync.WaitGroup
	reports chan report
	pending map[target]bool
	latest  map[target][]attempt
}

type report struct {
	target   target
	attempts []attempt
}

// question is what is asked at each address.
type question func(ctx context.Context, to netip.AddrPort, named bool) (Result, error)

func newInquiry(ctx context.Context, transport wire.Transport) *inquiry {
	q := &inquiry{transport: wire.OrSystem(transport), reports: make(chan report), pending: map[target]bool{}, latest: map[target][]attempt{}}
	q.ctx, q.end = context.WithCancel(ctx)
	return q
}

func (q *inquiry) close() {
	q.end()
	q.workers.Wait()
}

// ask puts the question to each of the targets that is not still answering, and forgets all others.
func (q *inquiry) ask(targets []target, ask question) {
	maps.DeleteFunc(q.latest, func(t target, _ []attempt) bool { return !slices.Contains(targets, t) })
	for _, t := range targets {
		if q.pending[t] || slices.ContainsFunc(q.latest[t], attempt.resting) {
			continue
		}
		q.pending[t] = true
		q.workers.Go(func() {
			r := report{t, q.try(t, ask)}
			select {
			case q.reports <- r:
			case <-q.ctx.Done():
			}
		})
	}
}

func (a attempt) resting() bool {
	return !a.named && a.refusesToken() && time.Since(a.at) < strangerRest
}

// try asks every address of a target at once, and stops at the first welcome.
func (q *inquiry) try(t target, ask question) []attempt {
	ctx, enough := context.WithCancel(q.ctx)
	defer enough()
	addrs, err := q.transport.Resolve(ctx, t.address)
	if err != nil {
		return []attempt{{target: t, err: errors.New("the name does not resolve")}}
	}
	attempts := make([]attempt, len(addrs))
	var wg sync.WaitGroup
	for i, addr := range addrs {
		wg.Go(func() {
			result, err := ask(ctx, addr, t.named)
			attempts[i] = attempt{result, t, err, time.Now()}
			if result.Welcome != nil {
				enough()
			}
		})
	}
	wg.Wait()
	return attempts
}

// gather returns each target's latest attempts, once all have answered, one has welcomed the node, or giveUp fires.
func (q *inquiry) gather(giveUp <-chan time.Time) []attempt {
	for waiting := true; waiting && len(q.pending) > 0; {
		select {
		case r := <-q.reports:
			delete(q.pending, r.target)
			q.latest[r.target] = r.attempts
			waiting = !slices.ContainsFunc(r.attempts, attempt.welcomed)
		case <-giveUp:
			waiting = false
		case <-q.ctx.Done():
			waiting = false
		}
	}
	return slices.Concat(slices.Collect(maps.Values(q.latest))...)
}

func (a attempt) welcomed() bool { return a.Welcome != nil }
