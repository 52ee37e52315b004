package upgrade

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"reflect"
	"slices"
	"time"

	"rove/internal/base/fault"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/mesh/upload"
	"rove/internal/mesh/wire"
	"rove/internal/node/adminapi"
	"rove/internal/node/upgrade/program"
	"rove/internal/node/upgrade/rollout"
)

// Register makes a server answer an administrator's commands.
func (c *Coordinator) Register(s *adminapi.Server) {
	adminapi.ShareStream(s, rollout.Upload, c.upload)
	adminapi.Share(s, rollout.Start, c.start)
	adminapi.Show(s, rollout.Status, c.status)
	adminapi.Share(s, rollout.Cancel, c.cancel)
}

func (c *Coordinator) upload(_ context.Context, b cluster.Blob) (has bool, receive func(net.Conn), _ error) {
	if c.Files.Has(b) {
		c.Files.Touch(b.Digest)
		return true, nil, nil
	}
	return false, func(conn net.Conn) {
		upload.Receive(conn, func(file io.Reader) (wire.None, error) { return wire.None{}, c.Files.Put(b, file) })
	}, nil
}

func (c *Coordinator) status(ctx context.Context, _ wire.None) (rollout.Report, error) {
	r, err := c.Rollout.Fetch(ctx)
	if err != nil {
		return rollout.Report{}, err
	}
	return r.Report(c.look(ctx, r.Order, r.Pending(), c.Roster.Get())), nil
}

func (c *Coordinator) cancel(ctx context.Context, none wire.None) (rollout.Report, error) {
	err := c.update(ctx, func(r rollout.Rollout) (rollout.Rollout, error) {
		if r.Stopped == "" && len(r.Pending()) == 0 {
			return r, errors.New("no upgrade is under way")
		}
		r.Stopped = rollout.Cancelled
		return r, nil
	})
	if err != nil {
		return rollout.Report{}, err
	}
	return c.status(ctx, none)
}

func (c *Coordinator) start(ctx context.Context, request rollout.Request) (rollout.Report, error) {
	old, err := c.Rollout.Fetch(ctx)
	if err != nil {
		return rollout.Report{}, err
	}
	if err := replaceable(old); err != nil && !request.DryRun && includes(request.Files, old.Files) {
		return c.status(ctx, wire.None{}) // the same command again
	} else if err != nil {
		return rollout.Report{}, err
	}
	r, seen, err := c.plan(ctx, request)
	if err != nil {
		return rollout.Report{}, err
	}
	report := r.Report(seen)
	if request.DryRun {
		return planned(report, r, seen), nil
	}
	if len(r.Pending()) > 0 {
		// One that did not reach S3 still does.
		if report.Snapshot, err = c.Snapshot(ctx); len(report.Snapshot) == 0 {
			return rollout.Report{}, fault.Errorf("the snapshot before the upgrade fails: %w", err).Remedy("make room for it, or give another etcd-snapshot-dir")
		}
	}
	err = c.update(ctx, func(now rollout.Rollout) (rollout.Rollout, error) {
		if now.ID == r.ID {
			return now, nil
		}
		return r, replaceable(now)
	})
	return report, err
}

// planned words a report for a rollout that is not to begin.
func planned(report rollout.Report, r rollout.Rollout, seen rollout.Sights) rollout.Report {
	for id, s := range seen {
		s.Lacks = false
		seen[id] = s
	}
	report.Nodes = r.Report(seen).Nodes
	report.ID = ""
	report.Stage = rollout.Planned
	return report
}

func includes(all, some []program.File) bool {
	return !slices.ContainsFunc(some, func(f program.File) bool { return !slices.Contains(all, f) })
}

// replaceable returns why another rollout may not take this one's place.
func replaceable(r rollout.Rollout) error {
	i := slices.IndexFunc(r.Targets, func(t rollout.Target) bool { return t.State == rollout.Restarting })
	if i < 0 || r.Stopped != "" {
		return nil
	}
	return fault.Errorf("an upgrade to rove %s is under way, and it is %s's turn", r.Build.Rove, r.Targets[i].Name).
		Remedy("follow it with rove upgrade --watch, or end it with rove upgrade --cancel")
}

// plan checks all that can be checked before a node is touched.
func (c *Coordinator) plan(ctx context.Context, request rollout.Request) (rollout.Rollout, rollout.Sights, error) {
	if len(request.Files) == 0 || request.Timeout < time.Second {
		return rollout.Rollout{}, nil, errors.New("an upgrade needs a file and a timeout")
	}
	roster, err := c.Roster.Fetch(ctx)
	if err != nil {
		return rollout.Rollout{}, nil, err
	}
	var targets []rollout.Target
	for _, e := range roster.Entries {
		targets = append(targets, c.Nodes.Describe(e.Member))
	}
	order := rollout.Order{ID: rand.Text()[:12], Files: request.Files, Timeout: request.Timeout}
	seen := c.look(ctx, order, rollout.Rollout{Targets: targets}.Pending(), roster)
	if order.Files, err = rollout.Architectures(request.Files, targets, seen); err != nil {
		return rollout.Rollout{}, nil, err
	}
	if order.Build, err = c.examineAll(ctx, order, rollout.Sorted(targets), seen); err != nil {
		return rollout.Rollout{}, nil, err
	}
	r, err := rollout.Plan(order, targets, seen)
	return r, seen, err
}

// examineAll has each file describe itself on a node of its architecture, if one answers.
func (c *Coordinator) examineAll(ctx context.Context, order rollout.Order, targets []rollout.Target, seen rollout.Sights) (build program.Description, _ error) {
	for _, f := range order.Files {
		t, found := examiner(f.Arch, targets, seen)
		if !found {
			continue
		}
		d, err := c.examine(ctx, order, f, t)
		if err != nil {
			return build, fmt.Errorf("the file for %s, on %s: %w", f.Arch, t.Name, err)
		}
		if build.Rove != "" && !reflect.DeepEqual(d, build) {
			return build, fault.Errorf("the files are of different builds: rove %s and %s", build.Rove, d.Rove).Remedy("give those of one release")
		}
		build = d
	}
	if build.Rove == "" {
		return build, refusals(targets, seen)
	}
	return build, nil
}

// examiner prefers a server, which comes first among the targets, and then a node that has the files already.
func examiner(arch string, targets []rollout.Target, seen rollout.Sights) (best rollout.Target, found bool) {
	for _, t := range targets {
		s := seen[t.ID]
		able := s.Arch == arch && s.Refusal == "" && s.Trial.Phase != rollout.Trying
		if able && (!found || t.Role == best.Role && s.Fetched > seen[best.ID].Fetched) {
			best, found = t, true
		}
	}
	return best, found
}

func refusals(targets []rollout.Target, seen rollout.Sights) error {
	all := []error{errors.New("no node can take an upgrade now")}
	for _, t := range targets {
		all = append(all, fmt.Errorf("  %s: %s", t.Name, cmp.Or(t.Detail, seen[t.ID].Refusal, "it does not answer, or is trying a new build")))
	}
	return errors.Join(all...)
}

func (c *Coordinator) examine(ctx context.Context, order rollout.Order, f program.File, t rollout.Target) (d program.Description, _ error) {
	order.Files = []program.File{f}
	for failures := 0; ; {
		way, linked := c.Nodes.Reach(t.ID)
		if !linked {
			return d, errors.New("the node no longer answers")
		}
		facts, err := factsMethod.Call(ctx, way, order)
		switch {
		case err != nil:
			return d, err
		case facts.NoRoom != "":
			return d, errors.New(facts.NoRoom)
		case !facts.Lacks:
			return examineMethod.Call(ctx, way, f)
		case facts.FetchError != "":
			failures++
		}
		// The first errors may be those of an earlier order.
		if failures > 20 {
			return d, errors.New(facts.FetchError)
		}
		if _, err := fetchMethod.Call(ctx, way, order); err != nil {
			return d, err
		}
		if !observe.Sleep(ctx, 500*time.Millisecond) {
			return d, ctx.Err()
		}
	}
}
