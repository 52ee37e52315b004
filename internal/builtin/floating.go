package builtin

import (
	"fmt"
	"net/netip"
	"slices"

	"rove/internal/builtin/servicelb/redirect"
	"rove/internal/cluster"
	"rove/internal/host/nodeip"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/floating"
)

// floatingFacts are all that a node's part in floating addresses depends on.
type floatingFacts struct {
	frontend cluster.Frontend
	// members has this node first.
	members []addrbook.Entry
	network nodeip.Snapshot
	lans    []nodeip.LAN
	// servesAPI is false on an agent, and on a server that listens on one address.
	servesAPI           bool
	apiReady, podsReady bool
	services            []redirect.Floating
}

// inUse reports whether the cluster has anything to do with floating addresses.
func (f floatingFacts) inUse() bool {
	return len(f.frontend.FloatingIPs)+len(f.frontend.Pool)+len(f.services) > 0
}

func fitness(healthy bool) floating.Fitness {
	if healthy {
		return floating.Healthy
	}
	return floating.Degraded
}

// wants returns the addresses that this node could hold, and by address why it cannot hold one of the API's.
func (f floatingFacts) wants() (wants []floating.Want, problems map[string]string) {
	problems = map[string]string{}
	for _, setting := range f.frontend.FloatingIPs {
		addr, fits := setting.Among(nodeip.Subnets(f.lans))
		w, onLAN := f.want(addr, addrbook.Entry.IsServer)
		switch {
		case !f.servesAPI:
		case !fits:
			problems[setting.String()] = fmt.Sprintf("floating-ip %s is on none of this server's LANs, so it does not take it", setting)
		case !onLAN:
			problems[setting.String()] = fmt.Sprintf("floating-ip is %s, which this host has as an address of its own", addr)
		default:
			w.Fitness = fitness(f.apiReady)
			wants = append(wants, w)
		}
	}
	runsPods := func(e addrbook.Entry) bool { return e.Node != nil }
	for _, service := range f.services {
		if w, can := f.want(service.Addr, runsPods); can && service.Serves {
			w.Fitness = fitness(f.podsReady)
			w.Outlasts = true
			wants = append(wants, w)
		}
	}
	return wants, problems
}

// want returns false if addr is on none of the host's LANs, or is the host's own. isRival tells the members that may want it too.
func (f floatingFacts) want(addr netip.Addr, isRival func(addrbook.Entry) bool) (floating.Want, bool) {
	i := slices.IndexFunc(f.lans, func(lan nodeip.LAN) bool { return cluster.IsHostIn(addr, lan.Prefix) })
	iface, _ := f.network.Find(addr)
	isOwn := iface.Own() && slices.ContainsFunc(iface.Addrs, func(a nodeip.Addr) bool { return a.Addr() == addr && !a.Floats })
	if i < 0 || isOwn {
		return floating.Want{}, false
	}
	hasRival := slices.ContainsFunc(f.members[1:], func(e addrbook.Entry) bool {
		// One that has yet to say where it is may be here.
		return isRival(e) && (len(e.Front.Subnets) == 0 || slices.Contains(e.Front.Subnets, f.lans[i].Masked()))
	})
	w := floating.Want{Addr: addr, LAN: f.lans[i], Alone: !hasRival}
	for _, e := range f.members {
		w.Members = append(w.Members, e.Front.HardwareAddrs...)
	}
	return w, true
}
