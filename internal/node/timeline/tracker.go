package timeline

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"rove/internal/mesh/report"
)

// fact is how one thing is at a moment.
type fact struct {
	// key tells it from every other thing.
	key     string
	subject string
	kind    report.EventKind
	// state is empty while it is not known, which changes nothing.
	state string
	// tell words the change to this state, from one that is empty if there was none. With no words there is no event.
	tell    func(former string) string
	trouble bool
	// patience is how long the state has to last to count.
	patience time.Duration
	// gone are the words for when the thing is no more.
	gone string
	// lasting means that its state is remembered over a restart.
	lasting bool
}

// told is a state that has counted.
type told struct {
	State   string           `json:"state"`
	Subject string           `json:"subject"`
	Kind    report.EventKind `json:"kind"`
	Gone    string           `json:"gone,omitempty"`
	lasting bool
}

type pending struct {
	state string
	since time.Time
}

// After this many changes within an hour, a thing's states count only if they last. One that flaps would otherwise
// push all else out of the history.
const (
	flapping     = 12
	flapPatience = 5 * time.Minute
)

// tracker turns facts into events. It only decides.
type tracker struct {
	told    map[string]told
	pending map[string]pending
	changes map[string][]time.Time
}

func newTracker(remembered map[string]told) *tracker {
	t := &tracker{told: map[string]told{}, pending: map[string]pending{}, changes: map[string][]time.Time{}}
	for key, state := range remembered {
		state.lasting = true
		t.told[key] = state
	}
	return t
}

// memory returns what a later tracker starts from.
func (t *tracker) memory() map[string]told {
	kept := maps.Clone(t.told)
	maps.DeleteFunc(kept, func(_ string, state told) bool { return !state.lasting })
	return kept
}

// see takes all facts, and returns the events that are due. Each has the time at which its state began.
func (t *tracker) see(now time.Time, facts []fact) (events []report.Event) {
	maps.DeleteFunc(t.changes, func(_ string, at []time.Time) bool { return now.Sub(at[len(at)-1]) > time.Hour })
	present := map[string]bool{}
	for _, f := range facts {
		present[f.key] = true
		if e, due := t.consider(now, f); due {
			events = append(events, e)
		}
	}
	maps.DeleteFunc(t.pending, func(key string, _ pending) bool { return !present[key] })
	for key, former := range t.told {
		if present[key] {
			continue
		}
		delete(t.told, key)
		if former.Gone != "" {
			events = append(events, report.Event{Time: now, Kind: former.Kind, Subject: former.Subject, Message: former.Gone})
		}
	}
	slices.SortFunc(events, func(a, b report.Event) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Message, b.Message)) })
	return events
}

func (t *tracker) consider(now time.Time, f fact) (_ report.Event, due bool) {
	former := t.told[f.key].State
	if f.state == "" || f.state == former {
		delete(t.pending, f.key)
		return report.Event{}, false
	}
	p := t.pending[f.key]
	if p.state != f.state || now.Before(p.since) {
		p = pending{f.state, now}
		t.pending[f.key] = p
	}
	if now.Sub(p.since) < t.patience(now, f) {
		return report.Event{}, false
	}
	delete(t.pending, f.key)
	t.told[f.key] = told{f.state, f.subject, f.kind, f.gone, f.lasting}
	t.changes[f.key] = append(t.changes[f.key], now)
	recent := t.changes[f.key]
	t.changes[f.key] = recent[max(0, len(recent)-flapping):]
	message := f.tell(former)
	return report.Event{Time: p.since, Kind: f.kind, Subject: f.subject, Message: message, Trouble: f.trouble}, message != ""
}

func (t *tracker) patience(now time.Time, f fact) time.Duration {
	if at := t.changes[f.key]; len(at) == flapping && now.Sub(at[0]) < time.Hour {
		return flapPatience
	}
	return f.patience
}
