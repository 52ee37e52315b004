package upgrade

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"rove/internal/base/clock"
	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/mesh/clusterstate"
	"rove/internal/mesh/report"
	"rove/internal/mesh/wire"
	"rove/internal/node/timeline"
	"rove/internal/node/upgrade/rollout"
	"rove/internal/store/blobs"
)

// Coordinator is a server's part in an upgrade. All that it knows is in the datastore, so any server can go on where another
// left off, and two at once do no harm.
type Coordinator struct {
	Rollout clusterstate.Document[rollout.Rollout]
	Roster  clusterstate.Document[cluster.Roster]
	Nodes   Nodes
	// Leads is whether this server is the one to give out turns.
	Leads observe.Reader[bool]
	Files blobs.Folder
	// Snapshot saves one, and returns where.
	Snapshot   func(context.Context) ([]string, error)
	Conditions *health.Conditions
	History    timeline.Log
	Log        *slog.Logger
}

// Nodes is how a server reaches the members. It notifies when that changes.
type Nodes interface {
	observe.Source
	// Describe returns what is known of a member without asking it.
	Describe(cluster.Member) rollout.Target
	// Reach returns the way to a member, which may be this server.
	Reach(identity.ID) (way wire.Opener, linked bool)
}

// Run takes the cluster's rollout forward until ctx ends.
func (c *Coordinator) Run(ctx context.Context, show func(error)) {
	observe.Loop{Inputs: []observe.Source{c.Rollout, c.Roster, c.Nodes, c.Leads}, Report: show, Step: func(ctx context.Context) error {
		// A rollout may wait for days, and each look has every node try its network.
		pause := observe.Backoff{Min: time.Second, Max: 15 * time.Second}
		for c.hasWork() {
			moving, err := c.step(ctx)
			if moving {
				pause.Reset()
			}
			if err != nil || !observe.Sleep(ctx, pause.Next()) {
				return err
			}
		}
		return nil
	}}.Run(ctx)
}

// hasWork is false while every node that is left is off, which so costs nothing.
func (c *Coordinator) hasWork() bool {
	r := c.Rollout.Get()
	var stopped error
	if r.Stopped != "" && r.Stopped != rollout.Cancelled {
		stopped = errors.New("the upgrade to rove " + r.Build.Rove + " has stopped: " + r.Stopped)
	}
	c.Conditions.Reporter(health.UpgradeStopped, "")(stopped)
	return c.Leads.Get() && slices.ContainsFunc(r.Pending(), func(t rollout.Target) bool {
		_, linked := c.Nodes.Reach(t.ID)
		_, member := c.Roster.Get().ByID(t.ID)
		return linked || !member
	})
}

var errOvertaken = errors.New("another server has changed the rollout")

// step reports whether more is to be expected soon.
func (c *Coordinator) step(ctx context.Context) (moving bool, _ error) {
	old, err := c.Rollout.Fetch(ctx)
	if err != nil {
		return false, err
	}
	roster, err := c.Roster.Fetch(ctx)
	if err != nil {
		return false, err
	}
	seen := c.look(ctx, old.Order, old.Pending(), roster)
	next := old.Next(seen)
	// What was seen counts only for the rollout that was read before it.
	err = c.update(ctx, func(now rollout.Rollout) (rollout.Rollout, error) {
		if !reflect.DeepEqual(now, old) {
			return now, errOvertaken
		}
		return next, nil
	})
	if errors.Is(err, errOvertaken) {
		return true, nil
	} else if err != nil {
		return false, err
	}
	for n, t := range next.Targets {
		if t.State != old.Targets[n].State {
			c.Log.Info("upgrade", "version", next.Build.Rove, "node", t.Name, "state", t.State, "detail", t.Detail)
		}
	}
	c.tell(ctx, next, seen)
	return next.Report(seen).Stage == rollout.Running, nil
}

// update changes the rollout, and notes what is new in the history.
func (c *Coordinator) update(ctx context.Context, change func(rollout.Rollout) (rollout.Rollout, error)) error {
	var latest []rollout.News
	_, err := c.Rollout.Update(ctx, func(now rollout.Rollout) (rollout.Rollout, error) {
		next, err := change(now)
		// This may run once more after the write, and then finds nothing new.
		if news := next.Since(now); news != nil {
			latest = news
		}
		return next, err
	})
	if err != nil {
		return err
	}
	for _, news := range latest {
		c.History.Add(report.Event{Time: clock.Now(), Kind: report.Upgrade, Subject: news.Node, Message: news.Message, Trouble: news.Trouble})
	}
	return nil
}

// tell ignores failures, since the next step tells again.
func (c *Coordinator) tell(ctx context.Context, r rollout.Rollout, seen rollout.Sights) {
	methods := map[rollout.Step]wire.Method[rollout.Order, wire.None]{rollout.Fetch: fetchMethod, rollout.Switch: switchMethod}
	c.each(ctx, r.Targets, func(ctx context.Context, t rollout.Target, way wire.Opener) {
		if step, due := r.Step(t, seen[t.ID]); due {
			_, _ = methods[step].Call(ctx, way, r.Order)
		}
	})
}

const (
	atOnce = 32
	// maxFacts keeps a node from bloating the rollout, which repeats some of what it says.
	maxFacts = 16 << 10
	// answerLimit allows for a slow machine's first look at its own binary.
	answerLimit = 45 * time.Second
)

// each calls do for the targets that are linked.
func (c *Coordinator) each(ctx context.Context, targets []rollout.Target, do func(context.Context, rollout.Target, wire.Opener)) {
	var calls errgroup.Group
	calls.SetLimit(atOnce)
	for _, t := range targets {
		if way, linked := c.Nodes.Reach(t.ID); linked {
			calls.Go(func() error {
				ctx, cancel := context.WithTimeout(ctx, answerLimit)
				defer cancel()
				do(ctx, t, way)
				return nil
			})
		}
	}
	_ = calls.Wait()
}

func (c *Coordinator) look(ctx context.Context, order rollout.Order, targets []rollout.Target, roster cluster.Roster) rollout.Sights {
	seen := rollout.Sights{}
	var mu sync.Mutex
	c.each(ctx, targets, func(ctx context.Context, t rollout.Target, way wire.Opener) {
		facts, err := factsMethod.Call(ctx, way, order)
		sight := rollout.Sight{Facts: facts}
		entry, _ := roster.ByID(t.ID)
		// The roster says who is a server, and not the node.
		sight.Role = entry.Role
		if err != nil || facts.ID != t.ID || len(fmt.Sprint(facts)) > maxFacts {
			sight = rollout.Sight{Silence: "it does not answer yet"}
		}
		mu.Lock()
		defer mu.Unlock()
		seen[t.ID] = sight
	})
	for _, t := range targets {
		if _, member := roster.ByID(t.ID); !member {
			seen[t.ID] = rollout.Sight{Gone: true}
		}
	}
	return seen
}

// Confirm returns why a node may not restart for a rollout.
func (c *Coordinator) Confirm(ctx context.Context, id string, node identity.ID) error {
	r, err := c.Rollout.Fetch(ctx)
	if err == nil && !r.HasTurn(id, node) {
		return errors.New("it is not this node's turn")
	}
	return err
}

// Wants reports whether a node may yet need a file. It does if the datastore cannot say.
func (c *Coordinator) Wants(ctx context.Context, d cluster.Digest) bool {
	r, err := c.Rollout.Fetch(ctx)
	needed := slices.ContainsFunc(r.Needs("", true), func(b cluster.Blob) bool { return b.Digest == d })
	return err != nil || needed && len(r.Pending()) > 0
}
