package report

import (
	"context"
	"maps"
	"slices"
	"time"

	"rove/internal/base/clock"
	"rove/internal/mesh/remote"
	"rove/internal/mesh/wire"
)

// GetEvents returns what a node has noted within this long before now, or all of it for zero.
const GetEvents wire.Method[time.Duration, Events] = "events"

// Events are one node's, in the order in which it noted them.
type Events struct {
	Node string `json:"node"`
	// Now is by the node's clock, as the events' times are.
	Now    time.Time `json:"now"`
	Events []Event   `json:"events"`
}

// Event is something that happened.
type Event struct {
	Time time.Time `json:"time"`
	Kind EventKind `json:"kind"`
	// Subject is what it happened to: mostly a node.
	Subject string `json:"subject,omitempty"`
	Message string `json:"message"`
	// Trouble marks the beginning of something bad.
	Trouble bool `json:"trouble,omitempty"`
	// SeenBy are the nodes that noted it. Merge fills them in.
	SeenBy []string `json:"seenBy,omitempty"`
}

// EventKind is a kind of event.
type EventKind string

// The kinds.
const (
	Move         EventKind = "move"
	Outage       EventKind = "outage"
	PathChange   EventKind = "path"
	LeaderChange EventKind = "leader"
	Restart      EventKind = "restart"
	Membership   EventKind = "member"
	Backup       EventKind = "snapshot"
	Upgrade      EventKind = "upgrade"
	Condition    EventKind = "condition"
	Access       EventKind = "access"
)

// EventKinds lists them all.
var EventKinds = []EventKind{Move, Outage, PathChange, LeaderChange, Restart, Membership, Backup, Upgrade, Condition, Access}

// History is the events of all nodes, the oldest first.
type History struct {
	Events     []Event          `json:"events"`
	Unanswered []remote.Silence `json:"unanswered"`
}

// Gather asks each node for its events, and returns them by its name, with their times as this machine's clock has them.
func Gather(ctx context.Context, server wire.Opener, nodes []remote.Node, within time.Duration) (map[string][]Event, []remote.Silence) {
	began := time.Now()
	answers := remote.AskEach(ctx, server, nodes, Patience, GetEvents, within)
	ended := time.Now()
	byNode := map[string][]Event{}
	for _, a := range answers {
		if a.Err == nil {
			byNode[a.Node.Name] = a.Response.AsOf(began, ended)
		}
	}
	return byNode, remote.Silences(answers)
}

// AsOf returns the events by another clock, on which they were asked for between began and ended. A clock that may be
// right is left alone.
func (e Events) AsOf(began, ended time.Time) []Event {
	var behind time.Duration
	switch {
	case e.Now.Before(began):
		behind = began.Sub(e.Now)
	case e.Now.After(ended):
		behind = ended.Sub(e.Now)
	}
	events := slices.Clone(e.Events)
	var last time.Time
	for i := range events {
		at := events[i].Time.Add(behind)
		// A board with no battery starts in 1970. All that is known then is what came before.
		if at.Before(clock.Earliest) && at.Before(last) {
			at = last
		}
		events[i].Time = at
		last = at
	}
	return events
}

// together is how far apart two nodes may note one thing.
const together = 30 * time.Second

// Merge puts the nodes' events in order, and tells once what several of them noted.
func Merge(byNode map[string][]Event) []Event {
	var all []Event
	for _, name := range slices.Sorted(maps.Keys(byNode)) {
		for _, e := range byNode[name] {
			e.SeenBy = []string{name}
			all = append(all, e)
		}
	}
	slices.SortStableFunc(all, func(a, b Event) int { return a.Time.Compare(b.Time) })

	type news struct {
		kind             EventKind
		subject, message string
	}
	type watch struct{ observer, subject string }
	merged := []Event{}
	latest := map[news]int{}
	lastOfLink := map[watch]int{}
	for _, e := range all {
		key := news{e.Kind, e.Subject, e.Message}
		link := watch{e.SeenBy[0], e.Subject}
		if i, noted := lastOfLink[link]; noted && e.Kind == Outage {
			// What this node last said of the link is over, so the same words from another now tell of a new occasion.
			if over := (news{Outage, e.Subject, merged[i].Message}); latest[over] == i {
				delete(latest, over)
			}
		}
		if i, told := latest[key]; told && merged[i].includes(e) {
			merged[i].SeenBy = slices.Sorted(slices.Values(append(merged[i].SeenBy, e.SeenBy...)))
		} else {
			latest[key] = len(merged)
			merged = append(merged, e)
		}
		if e.Kind == Outage {
			lastOfLink[link] = latest[key]
		}
	}
	return merged
}

// includes reports whether a later event with the same words is the same one. A server that was away learns late of
// what lasts.
func (e Event) includes(later Event) bool {
	lasts := e.Kind == Move || e.Kind == Membership || e.Kind == Upgrade
	return !slices.Contains(e.SeenBy, later.SeenBy[0]) && (lasts || later.Time.Sub(e.Time) <= together)
}
