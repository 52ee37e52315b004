// Package builtin provides what other distributions run as pods, for as long as each add-on is enabled.
package builtin

import (
	"context"
	"sync"

	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/cluster"
)

// Addon is a built-in service, or one node's part in it.
type Addon struct {
	Name cluster.Addon
	// Provide runs while the add-on is enabled, and tells report how it is doing.
	Provide func(ctx context.Context, report func(error))
	// Withdraw, if set, takes away what Provide made.
	Withdraw func(context.Context) error
}

// Manager starts and stops add-ons as the cluster enables and disables them.
type Manager struct {
	Addons     observe.Reader[cluster.Addons]
	Conditions *health.Conditions
}

// Run manages add-ons until ctx ends.
func (m Manager) Run(ctx context.Context, addons ...Addon) {
	var wg sync.WaitGroup
	for _, addon := range addons {
		enabled := func() bool { return m.Addons.Get().On(addon.Name) }
		wg.Go(func() {
			observe.Follow(ctx, enabled, func(ctx context.Context, enabled bool) { m.run(ctx, addon, enabled) }, m.Addons)
		})
	}
	wg.Wait()
}

func (m Manager) run(ctx context.Context, addon Addon, enabled bool) {
	switch {
	case enabled:
		report := m.Conditions.Retrying(string(addon.Name))
		defer report(nil)
		addon.Provide(ctx, report)
	case addon.Withdraw != nil:
		m.Conditions.Retry(ctx, "disabling "+string(addon.Name), addon.Withdraw)
	}
}
