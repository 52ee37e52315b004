package builtin

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/cluster"
)

func without(addons ...cluster.Addon) cluster.Addons {
	off := map[cluster.Addon]bool{}
	for _, addon := range addons {
		off[addon] = true
	}
	return cluster.Addons{Off: off}
}

func messages(conditions *health.Conditions) string {
	var all []string
	for _, c := range conditions.List() {
		all = append(all, c.Message)
	}
	return strings.Join(all, "; ")
}

func TestManagerFollowsEachAddonAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var addons observe.Value[cluster.Addons]
		var refusal observe.Value[error]
		events := make(chan string, 10)
		m := Manager{Addons: &addons, Conditions: &health.Conditions{}}
		traefik := Addon{
			Name: cluster.Traefik,
			Provide: func(ctx context.Context, report func(error)) {
				events <- "started"
				report(errors.New("no image"))
				<-ctx.Done()
				events <- "stopped"
			},
			Withdraw: func(context.Context) error {
				if err := refusal.Get(); err != nil {
					return err
				}
				events <- "withdrawn"
				return nil
			},
		}
		go m.Run(t.Context(), traefik, Addon{Name: cluster.CoreDNS, Provide: func(context.Context, func(error)) {}})
		check := func(wantEvents, wantShown string) {
			t.Helper()
			time.Sleep(5 * time.Second)
			var got []string
			for len(events) > 0 {
				got = append(got, <-events)
			}
			if shown := messages(m.Conditions); strings.Join(got, " ") != wantEvents || shown != wantShown {
				t.Errorf("got %q and %q, want %q and %q", got, shown, wantEvents, wantShown)
			}
		}
		check("started", "traefik: no image")
		addons.Set(without(cluster.CoreDNS))
		check("", "traefik: no image")
		refusal.Set(errors.New("no API"))
		addons.Set(without(cluster.Traefik))
		check("stopped", "disabling traefik: no API")
		refusal.Set(nil)
		check("withdrawn", "")
		addons.Set(without())
		check("started", "traefik: no image")
	})
}
