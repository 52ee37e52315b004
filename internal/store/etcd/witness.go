package etcd

import (
	"context"

	"rove/internal/base/observe"
	"rove/internal/mesh"
	"rove/internal/mesh/wire"
	"rove/internal/store/etcd/history"
)

// Witness notices, on an agent, that the whole cluster went back in time. The agent's components would never hear of
// it: their watches resume at revisions that now mean something else.
type Witness struct {
	Mesh *mesh.Mesh
	// Restart starts the node again, and says why.
	Restart func(why string)

	// seen is of one epoch: a restore starts a new history, and raises the revision so that watches start afresh.
	seen  history.History
	epoch uint64
}

// Run watches until ctx ends.
func (w *Witness) Run(ctx context.Context) {
	serving := observe.View(w.serving, w.Mesh)
	observe.Reconciler[[]string]{Want: serving, Resync: 2 * noteAmongServers, Apply: w.look}.Run(ctx)
}

// serving names the starts of the servers that are serving.
func (w *Witness) serving() (boots []string) {
	for _, l := range w.Mesh.Servers() {
		if l.Serving {
			boots = append(boots, l.Peer.Boot.ID)
		}
	}
	return boots
}

// look is content with one server that goes on from what it has seen: any other is about to give way.
func (w *Witness) look(ctx context.Context, _ []string) error {
	var wentBack *mesh.Linked
	for _, l := range w.Mesh.Servers() {
		if !l.Serving || !keepsHistory(l) {
			continue
		}
		report, err := askHistory(ctx, l)
		if err != nil {
			return nil // a server on an external datastore has none, and any other is asked again
		}
		if l.Peer.Epoch > w.epoch {
			w.epoch = l.Peer.Epoch
			w.seen = nil
		}
		if (history.Report{History: w.seen}).Relate(report) == history.Together {
			w.seen = w.seen.Merge(report.History)
			return nil
		}
		wentBack = &l
	}
	if wentBack != nil {
		ctx, cancel := context.WithTimeout(ctx, quick)
		defer cancel()
		_, _ = wentBackMethod.Call(ctx, wentBack, wire.None{}) // only so that it can say so too
		w.Restart("The cluster went back to earlier copies of its servers' disks, and this node follows it")
	}
	return nil
}
