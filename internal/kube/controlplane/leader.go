package controlplane

import (
	"context"
	"slices"

	"rove/internal/base/observe"
	"rove/internal/mesh"
)

// Leader picks the server that runs rove's own controllers: of those that are serving and linked, the one that
// joined first. Two may lead for a moment, so what a leader does has to bear that. In return there is no lease to
// write, or to wait out.
type Leader struct {
	Seat    uint16
	Serving observe.Reader[bool]
	// Others are the links to the other servers.
	Others observe.Reader[[]mesh.Linked]
}

// Run runs work whenever this server leads, until ctx ends.
func (l Leader) Run(ctx context.Context, work func(context.Context)) {
	observe.Follow(ctx, l.leads, func(ctx context.Context, leads bool) {
		if leads {
			work(ctx)
		}
	}, l.Serving, l.Others)
}

func (l Leader) leads() bool {
	senior := func(other mesh.Linked) bool { return other.Serving && other.Peer.Seat < l.Seat }
	return l.Serving.Get() && !slices.ContainsFunc(l.Others.Get(), senior)
}
