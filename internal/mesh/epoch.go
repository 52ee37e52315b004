package mesh

import (
	"fmt"
	"net/netip"
	"time"

	"rove/internal/base/health"
	"rove/internal/mesh/beacon"
)

// supersededFor is how long the condition outlasts the beacon that raised it.
const supersededFor = time.Minute

// epochWatch tells a server that a member follows a later restore. That member refuses it, so no link would say so.
type epochWatch struct {
	conditions *health.Conditions
	lapse      *time.Timer
}

func (w *epochWatch) hear(b beacon.Beacon, from netip.Addr, own uint64) {
	if b.Epoch <= own {
		return
	}
	w.stop()
	w.conditions.Raise(health.Superseded, "", fmt.Sprintf("the node at %s follows another restore or reset of this cluster, and refuses this server", from))
	w.lapse = time.AfterFunc(supersededFor, func() { w.conditions.Clear(health.Superseded, "") })
}

func (w *epochWatch) stop() {
	if w.lapse != nil {
		w.lapse.Stop()
	}
}
