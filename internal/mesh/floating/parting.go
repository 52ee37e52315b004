package floating

import (
	"maps"
	"slices"
	"time"

	"rove/internal/host/floatingip"
	"rove/internal/host/nodeip"
)

// handover is how long another node gets to take an address from one that is stopping.
const handover = 4 * beat

// part offers every address to the other nodes. One that nobody takes stays, if the node serves it without rove.
func (h *Holder) part() {
	offered := map[floatingip.Place]*seat{}
	farewells := map[nodeip.LAN][]Claim{}
	for place, s := range h.seats {
		switch {
		case s.phase != holding || s.want.Alone && s.want.Outlasts:
			continue
		case s.want.Outlasts:
			offered[place] = s
			_ = h.Host.Lease(place, partingLease)
		default:
			_ = h.Host.Release(place)
		}
		farewells[s.want.LAN] = append(farewells[s.want.LAN], Claim{Addr: s.addr, Fitness: Unfit})
	}
	h.advertise(farewells)
	for limit := time.After(handover); len(offered) > 0; {
		select {
		case <-limit:
			return
		case a := <-h.Socket.adverts:
			maps.DeleteFunc(offered, func(place floatingip.Place, _ *seat) bool {
				isTaken := a.From != h.Self && slices.ContainsFunc(a.Claims, func(c Claim) bool { return c.Addr == place.Addr && c.Holding })
				return isTaken && h.Host.Release(place) == nil
			})
		}
	}
}
