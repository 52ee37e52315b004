// Package membership decides how etcd's members follow the roster: learners first, one change at a
// time, and none that would lose quorum. It only decides; etcd's leader acts.
package membership

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	// A learner holds up every other joiner, so it is dropped if it is unreachable for absent, or has not
	// caught up within stalled. It is added again when its turn comes.
	absent  = 15 * time.Second
	stalled = 5 * time.Minute
)

// Server is a server of the roster. Its URL is its etcd's peer URL, which is never reused.
type Server struct {
	Name, URL string
	Leaving   bool
	// Reachable is whether its etcd, or if it has none yet the server itself, is in touch with the viewer.
	Reachable bool
}

// Member is a member of etcd.
type Member struct {
	ID      uint64
	URL     string
	Learner bool
}

// View is the roster and the members, as the server with the URL Self sees them. The roster must have
// been read after the members.
type View struct {
	Self    string
	Servers []Server
	Members []Member
}

// Verb is a kind of change.
type Verb string

// The verbs.
const (
	Wait     Verb = ""
	Add      Verb = "add"       // as a learner
	Promote  Verb = "promote"   // which etcd refuses until the learner has caught up
	Drop     Verb = "drop"      // from etcd
	Forget   Verb = "forget"    // from the roster
	HandOver Verb = "hand over" // leadership
)

// Action is one change.
type Action struct {
	Verb   Verb
	URL    string
	Member uint64
}

// Reconciler remembers only times, so a new one that takes over at any point is as safe. The zero value
// is ready for use.
type Reconciler struct {
	learner            uint64
	since, lastReached time.Time
	// dropped holds when each stalled learner was sent to the back of the queue.
	dropped map[string]time.Time
}

// Next returns the one change to make now.
func (r *Reconciler) Next(now time.Time, v View) Action {
	if action := v.departure(); action.Verb != Wait {
		return action
	}
	if i := slices.IndexFunc(v.Members, func(m Member) bool { return m.Learner }); i >= 0 {
		return r.teach(now, v, v.Members[i])
	}
	var next *Server
	for _, s := range v.Servers {
		if _, member := v.member(s.URL); !member && s.Reachable && (next == nil || r.dropped[s.URL].Before(r.dropped[next.URL])) {
			next = &s
		}
	}
	if next == nil {
		return Action{}
	}
	return Action{Verb: Add, URL: next.URL}
}

func (v View) departure() Action {
	for _, s := range v.Servers {
		if _, member := v.member(s.URL); s.Leaving && !member {
			return Action{Verb: Forget, URL: s.URL}
		}
	}
	for _, m := range v.Members {
		if s, listed := v.server(m.URL); listed && !s.Leaving || !v.quorateWithout(m.URL) {
			continue
		}
		if m.URL != v.Self {
			return Action{Drop, m.URL, m.ID}
		}
		for _, heir := range v.Members {
			if s, _ := v.server(heir.URL); s.Reachable && !s.Leaving && !heir.Learner {
				return Action{HandOver, heir.URL, heir.ID}
			}
		}
	}
	return Action{}
}

func (r *Reconciler) teach(now time.Time, v View, learner Member) Action {
	if r.learner != learner.ID {
		r.learner, r.since, r.lastReached = learner.ID, now, now
	}
	s, _ := v.server(learner.URL)
	if s.Reachable {
		r.lastReached = now
	}
	switch voters, live := v.count(); {
	case now.Sub(r.lastReached) > absent || now.Sub(r.since) > stalled:
		if r.dropped == nil {
			r.dropped = map[string]time.Time{}
		}
		r.dropped[learner.URL] = now
		return Action{Drop, learner.URL, learner.ID}
	case s.Reachable && live+1 >= quorum(voters+1):
		return Action{Promote, learner.URL, learner.ID}
	}
	return Action{}
}

// CanLose reports why the server at url cannot leave, together with those that are leaving already.
func (v View) CanLose(url string) error {
	gone := []string{url}
	for _, s := range v.Servers {
		if s.Leaving {
			gone = append(gone, s.URL)
		}
	}
	switch voters, live := v.count(gone...); {
	case voters == 0:
		return errors.New("it is the last server that holds the cluster's data")
	case live < quorum(voters):
		return fmt.Errorf("etcd would lose quorum: of the %d voters left it needs %d, and %d can be reached", voters, quorum(voters), live)
	}
	return nil
}

// Spares reports whether etcd, with the voters that it has now, keeps its quorum while the server at url is away.
func (v View) Spares(url string) bool {
	voters, _ := v.count()
	_, live := v.count(url)
	return live >= quorum(voters)
}

// CanRestart returns why the server at url may not restart. One or two voters can never spare one, so they may while all
// are there, and etcd pauses meanwhile.
func (v View) CanRestart(url string) error {
	voters, live := v.count()
	if v.Spares(url) || voters <= 2 && live == voters {
		return nil
	}
	return fmt.Errorf("etcd's quorum cannot spare it while %s is down", strings.Join(v.Down(), " and "))
}

// Tolerance is how many more voters can fail before etcd stops. It is negative without quorum.
func (v View) Tolerance() int {
	voters, live := v.count()
	return live - quorum(voters)
}

// Down returns the names of the voters that cannot be reached.
func (v View) Down() (names []string) {
	for _, s := range v.Servers {
		if m, member := v.member(s.URL); member && !m.Learner && !s.Reachable {
			names = append(names, s.Name)
		}
	}
	return names
}

func (v View) quorateWithout(url string) bool {
	voters, live := v.count(url)
	return live >= quorum(voters)
}

func (v View) count(without ...string) (voters, live int) {
	for _, m := range v.Members {
		if m.Learner || slices.Contains(without, m.URL) {
			continue
		}
		voters++
		if s, _ := v.server(m.URL); s.Reachable {
			live++
		}
	}
	return voters, live
}

func quorum(voters int) int { return voters/2 + 1 }

func (v View) server(url string) (Server, bool) {
	return first(v.Servers, func(s Server) bool { return s.URL == url })
}

func (v View) member(url string) (Member, bool) {
	return first(v.Members, func(m Member) bool { return m.URL == url })
}

func first[T any](items []T, match func(T) bool) (item T, found bool) {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return items[i], true
	}
	return item, false
}
