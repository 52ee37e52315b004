// Package firewall lets a node's own traffic through the host's firewalls: ufw, firewalld, and any table of
// iptables or nftables that denies by default.
package firewall

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/host/nft"
)

const (
	// slowTimeout is for ufw and firewalld, which take many seconds on a small machine.
	slowTimeout = 3 * time.Minute
	// settle lets a firewall that loads in many steps take several.
	settle = 200 * time.Millisecond
)

// Report describes one of the host's firewalls.
type Report = health.FirewallReport

// goal is what a firewall is brought in line with.
type goal struct {
	Needs
	// manual means that it is to have no rule of rove's.
	manual bool
}

// wanted returns the rules that rove adds itself.
func (g goal) wanted() []rule {
	if g.manual {
		return nil
	}
	return g.rules()
}

// kind is one kind of firewall. Where the host has none of it, keep does nothing.
type kind interface {
	keep(context.Context, goal) ([]Report, error)
}

// Controller keeps the host's firewalls open for what the node needs, whenever they are switched on or reloaded.
// Its rules stay when it stops, as pods do.
type Controller struct {
	// Manual keeps rove's rules out of the firewalls. Reports then say what is needed.
	Manual     bool
	Conditions *health.Conditions
	Console    interface {
		Done(format string, args ...any)
		Warn(format string, args ...any)
	}

	tables, ufw, firewalld observe.Value[[]Report]
}

// Reports describes the firewalls that filter on this host.
func (c *Controller) Reports() []Report {
	return slices.Concat(c.ufw.Get(), c.firewalld.Get(), c.tables.Get())
}

// Run reconciles until ctx ends. Each kind of firewall has its own loop, so that a slow one holds up no other.
func (c *Controller) Run(ctx context.Context, needs observe.Reader[Needs]) {
	if !privileged() {
		return
	}
	var goals observe.Value[goal]
	var legacyRules observe.Value[string]
	var direct tables
	changes := nft.Changes(ctx, isNoFirewall)
	// Only a change that matters to a firewall wakes the loops.
	setGoal := func() { goals.Set(goal{needs.Get().normal(), c.Manual}) }
	setGoal()
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() {
		observe.Loop{Inputs: []observe.Source{needs}, Step: func(context.Context) error {
			setGoal()
			return nil
		}}.Run(ctx)
	})
	wg.Go(func() { pollLegacy(ctx, &legacyRules) })
	wg.Go(func() { c.follow(ctx, "tables", &direct, &goals, &c.tables, changes, &legacyRules) })
	wg.Go(func() {
		c.follow(ctx, "ufw", ufw{ufwRoot, &direct.ufw}, &goals, &c.ufw, changes, &legacyRules, &direct.ufw)
	})
	wg.Go(func() { c.follow(ctx, "firewalld", firewalld{}, &goals, &c.firewalld, changes, &legacyRules) })
}

// follow keeps one kind of firewall in line with the goals, and looks again whenever the kernel's rules change.
func (c *Controller) follow(ctx context.Context, subject string, k kind, goals observe.Reader[goal], reports *observe.Value[[]Report], rules ...observe.Source) {
	newGoal, cancel := observe.Wake(goals)
	defer cancel()
	newRules, cancel := observe.Wake(rules...)
	defer cancel()
	retry := observe.Backoff{Min: 200 * time.Millisecond, Max: time.Minute}
	announced := map[string]bool{}
	for {
		found, err := k.keep(ctx, goals.Get())
		if ctx.Err() != nil {
			return
		}
		reports.Set(found)
		c.Conditions.Reporter(health.Firewall, subject)(err)
		for _, r := range found {
			if !announced[r.Name] {
				announced[r.Name] = true
				c.announce(r)
			}
		}
		changed := newRules
		var again <-chan time.Time
		if err == nil {
			retry.Reset()
		} else {
			// A failed attempt may itself have changed the rules, which must not start the next.
			changed, again = nil, time.After(retry.Next())
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
			observe.Sleep(ctx, settle)
		case <-newGoal:
		case <-again:
		}
	}
}

// announce tells of a firewall once. The members' addresses change too often to be news.
func (c *Controller) announce(r Report) {
	if len(r.Needed) > 0 {
		c.Console.Warn("rove adds no rules to %s; rove status lists those that it needs", r.Name)
	} else if len(r.Added) > 0 {
		c.Console.Done("Added to %s:\n     %s", r.Name, strings.Join(r.Added, "\n     "))
	}
}

// privileged is false for other users than root, and in a container that may not even read its rules.
func privileged() bool {
	var capabilities [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &capabilities[0])
	return os.Geteuid() == 0 && err == nil && capabilities[0].Effective&(1<<unix.CAP_NET_ADMIN) != 0
}

// Remove takes rove's rules out of every firewall. pods are the cluster's pod ranges.
func Remove(ctx context.Context, pods []netip.Prefix) (err error) {
	if !privileged() {
		return nil
	}
	var direct tables
	for _, k := range []kind{&direct, ufw{ufwRoot, &direct.ufw}, firewalld{}} {
		_, failure := k.keep(ctx, goal{manual: true})
		err = errors.Join(err, failure)
	}
	return errors.Join(err, removeFormerRules(ctx, pods))
}
