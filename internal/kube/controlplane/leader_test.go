package controlplane

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"rove/internal/base/observe"
	"rove/internal/mesh"
	"rove/internal/mesh/link"
)

func server(seat uint16, serving bool) mesh.Linked {
	l := mesh.Linked{Link: &link.Link{}}
	l.Peer.Seat = seat
	l.Serving = serving
	return l
}

func TestTheFirstServingServerLeads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var serving observe.Value[bool]
		var others observe.Value[[]mesh.Linked]
		var working, terms atomic.Int32
		go Leader{Seat: 2, Serving: &serving, Others: &others}.Run(t.Context(), func(ctx context.Context) {
			terms.Add(1)
			working.Add(1)
			<-ctx.Done()
			working.Add(-1)
		})
		for _, step := range []struct {
			name           string
			serving        bool
			others         []mesh.Linked
			working, terms int32
		}{
			{"not serving", false, nil, 0, 0},
			{"alone", true, nil, 1, 1},
			{"a later server serves", true, []mesh.Linked{server(3, true)}, 1, 1},
			{"an earlier server is starting", true, []mesh.Linked{server(1, false), server(3, true)}, 1, 1},
			{"it serves", true, []mesh.Linked{server(1, true), server(3, true)}, 0, 1},
			{"it is lost", true, []mesh.Linked{server(3, true)}, 1, 2},
			{"this one fails", false, []mesh.Linked{server(3, true)}, 0, 2},
		} {
			others.Set(step.others)
			serving.Set(step.serving)
			synctest.Wait()
			if working.Load() != step.working || terms.Load() != step.terms {
				t.Errorf("%s: %d at work after %d terms, want %d after %d", step.name, working.Load(), terms.Load(), step.working, step.terms)
			}
		}
	})
}
