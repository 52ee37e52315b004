package ui

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"rove/internal/mesh/remote"
	"rove/internal/mesh/report"
	"rove/internal/mesh/wire"
)

const (
	// fresh is how long one look at the cluster serves every tab. With no tab open, nothing is asked.
	fresh = time.Second
	// patience is short, so that a frozen node does not freeze the page.
	patience = 8 * time.Second

	// A node is asked for a week of history once, and then only for the end, to which an event may be added late.
	wholeHistory  = 7 * 24 * time.Hour
	recentHistory = 15 * time.Minute
	shownEvents   = 300
)

// watcher keeps the last that was known of the cluster.
type watcher struct {
	server wire.Opener

	mu     sync.Mutex
	looked time.Time
	state  state
	// events and asked are by node. Those of a node that is gone stay.
	events map[string][]report.Event
	asked  map[string]time.Time
}

// look returns how the cluster is, or how it last was and why that is all.
func (w *watcher) look(ctx context.Context) state {
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Since(w.looked) < fresh {
		return w.state
	}
	defer func() { w.looked = time.Now() }()
	overview, err := report.Survey(ctx, w.server, patience)
	if err != nil {
		w.state.Error = err.Error()
		return w.state
	}
	w.gather(ctx, overview)
	events := report.Merge(w.events)
	w.state = draw(overview)
	w.state.Time = time.Now()
	w.state.Events = events[max(0, len(events)-shownEvents):]
	return w.state
}

func (w *watcher) gather(ctx context.Context, o report.Overview) {
	if w.events == nil {
		w.events = map[string][]report.Event{}
		w.asked = map[string]time.Time{}
	}
	began := time.Now().Round(0) // by the wall clock, since a laptop sleeps
	var known, unknown []remote.Node
	for _, m := range o.Nodes {
		switch {
		case m.Status == nil:
		case began.Sub(w.asked[m.Name]) < recentHistory/3:
			known = append(known, m.Node)
		default:
			unknown = append(unknown, m.Node)
		}
	}
	answers, _ := report.Gather(ctx, w.server, unknown, wholeHistory)
	recent, _ := report.Gather(ctx, w.server, known, recentHistory)
	// Both have the events around this time, so neither a late one nor a difference of clocks is lost in the seam.
	seam := began.Add(-recentHistory + time.Minute)
	for name, events := range recent {
		earlier := slices.DeleteFunc(w.events[name], func(e report.Event) bool { return !e.Time.Before(seam) })
		answers[name] = append(earlier, slices.DeleteFunc(events, func(e report.Event) bool { return e.Time.Before(seam) })...)
	}
	maps.Copy(w.events, answers)
	for name := range answers {
		w.asked[name] = began
	}
}
