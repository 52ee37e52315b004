// Package floating keeps each floating address on one node of its LAN. The nodes there settle that among themselves, so
// it needs no link, no quorum and no API server.
package floating

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/base/wellknown"
	"rove/internal/cluster/identity"
	"rove/internal/host/floatingip"
	"rove/internal/host/nodeip"
)

const (
	// lease is the least that the kernel keeps to. It bounds how long a frozen holder answers beside the next.
	lease      = 2 * time.Second
	renewEvery = 2*beat - beat/3
	// partingLease lasts through an upgrade, and ends about when Kubernetes moves the pods of a node that stays away.
	partingLease = 5 * time.Minute
	// takenFor is how long an address is remembered as another machine's once nobody wants it.
	takenFor = 10 * time.Minute
)

// Want is an address that this node could hold.
type Want struct {
	Addr    netip.Addr
	LAN     nodeip.LAN
	Fitness Fitness
	// Alone means that no other member could.
	Alone bool
	// Outlasts means that the node serves it while rove is stopped.
	Outlasts bool
	// Members are the hardware addresses of the cluster's nodes, this one's too.
	Members []string
}

func (w Want) place() floatingip.Place {
	return floatingip.Place{Interface: w.LAN.Interface, Addr: w.Addr}
}

// Host is floatingip.Kernel, or a stand-in.
type Host interface {
	Added() []floatingip.Place
	Lease(floatingip.Place, time.Duration) error
	Release(floatingip.Place) error
	Probe(floatingip.Place) (owners []string, err error)
	Announce(floatingip.Place) error
	HardwareAddr(iface string) string
}

// Holder takes this node's part in the election for each address that it wants.
type Holder struct {
	Self       identity.ID
	Wants      observe.Reader[[]Want]
	Socket     *Socket
	Host       Host
	Conditions *health.Conditions

	// Holds are the addresses that the host has, and Taken those that other machines have.
	Holds, Taken observe.Value[[]netip.Addr]

	seats  map[floatingip.Place]*seat
	probes chan probeResult
	// taken has when each address was last found on another machine.
	taken map[netip.Addr]time.Time
}

// seat is an election, and what has been done about it.
type seat struct {
	*election
	want Want
	// wanted is false once the address is only being given up.
	wanted bool
	// inherited means that an earlier process left the address on the host.
	inherited bool
	// leased is when the lease was last renewed, and zero while the host lacks the address.
	leased time.Time
	// forEver is whether that lease has no end.
	forEver bool
	err     error
}

type probeResult struct {
	seat   *seat
	owners []string
	err    error
}

// Run holds addresses until ctx ends, and then hands them over.
func (h *Holder) Run(ctx context.Context) {
	h.seats, h.taken, h.probes = map[floatingip.Place]*seat{}, map[netip.Addr]time.Time{}, make(chan probeResult)
	changed, unsubscribe := observe.Wake(h.Wants)
	defer unsubscribe()
	h.resume(h.Wants.Get())
	beats := time.NewTicker(beat)
	defer beats.Stop()
	for {
		next := beats.C
		if len(h.seats)+len(h.taken) == 0 {
			next = nil
		}
		select {
		case <-ctx.Done():
			h.part()
			return
		case <-changed:
			h.want(h.Wants.Get())
		case a := <-h.Socket.adverts:
			h.hear(a)
		case result := <-h.probes:
			result.apply()
			h.step(ctx, result.seat)
		case <-next:
			h.step(ctx, slices.Collect(maps.Values(h.seats))...)
		}
	}
}

// resume goes on holding what an earlier process left, so that a restart interrupts nothing.
func (h *Holder) resume(wants []Want) {
	h.want(wants)
	for _, place := range h.Host.Added() {
		s := h.seats[place]
		if s == nil || !s.want.Outlasts || s.want.Fitness == Unfit {
			_ = h.Host.Release(place) // if it stays, its lease ends or the next start tries again
			continue
		}
		// It is probed like any other, but stays on the host meanwhile.
		s.due = time.Now()
		s.inherited = true
	}
}

func (h *Holder) want(wants []Want) {
	for _, s := range h.seats {
		s.wanted = false
	}
	for _, w := range wants {
		s := h.seats[w.place()]
		if s == nil {
			s = &seat{election: newElection(h.Self, w.Addr, time.Now())}
			h.seats[w.place()] = s
		}
		s.want, s.wanted = w, true
	}
}

func (h *Holder) hear(a advert) {
	for _, s := range h.seats {
		if i := slices.IndexFunc(a.Claims, func(c Claim) bool { return c.Addr == s.addr }); i >= 0 && a.From != h.Self {
			s.hear(time.Now(), a.From, a.HardwareAddr, a.Claims[i])
			h.settle(s)
		}
	}
}

func (r probeResult) apply() {
	s := r.seat
	// A recheck that fails has found nobody, and is no reason to let go.
	if r.err != nil && s.phase != holding {
		s.err = r.err
		s.failed(time.Now())
		return
	}
	s.err = nil
	s.probed(time.Now(), slices.DeleteFunc(r.owners, func(owner string) bool { return slices.Contains(s.want.Members, owner) }))
}

func (h *Holder) step(ctx context.Context, seats ...*seat) {
	claims := map[nodeip.LAN][]Claim{}
	for _, s := range seats {
		fitness := Unfit
		if s.wanted {
			fitness = s.want.Fitness
		}
		a := s.step(time.Now(), fitness, s.want.Alone)
		h.settle(s)
		if a.probe {
			go h.probe(ctx, s, s.want.place())
		}
		if a.announce && s.phase == holding {
			go h.Host.Announce(s.want.place()) //nolint:errcheck // it is repeated, and a probe shows what is wrong
		}
		if a.claim != nil {
			claims[s.want.LAN] = append(claims[s.want.LAN], *a.claim)
		}
		if !s.wanted && a.claim == nil && s.leased.IsZero() && h.seats[s.want.place()] == s {
			delete(h.seats, s.want.place())
		}
	}
	h.advertise(claims)
	h.show()
}

func (h *Holder) probe(ctx context.Context, s *seat, place floatingip.Place) {
	owners, err := h.Host.Probe(place)
	// A host hears its own announcement, and over IPv6 its own answer.
	own := h.Host.HardwareAddr(place.Interface)
	select {
	case h.probes <- probeResult{s, slices.DeleteFunc(owners, func(owner string) bool { return owner == own }), err}:
	case <-ctx.Done():
	}
}

// settle makes the host agree with the election.
func (h *Holder) settle(s *seat) {
	switch {
	case s.phase == holding:
		s.inherited = false
		h.renew(s)
	case s.phase == probing && s.inherited:
	case !s.leased.IsZero() || s.inherited:
		if s.err = h.Host.Release(s.want.place()); s.err == nil {
			s.leased, s.inherited = time.Time{}, false
		}
	}
}

// renew is seldom needed where nobody could take over, which spares whoever watches the host's addresses.
func (h *Holder) renew(s *seat) {
	term, every := lease, renewEvery
	if s.want.Alone {
		term, every = floatingip.ForEver, recheckEvery
	}
	if time.Since(s.leased) < every && s.forEver == s.want.Alone {
		return
	}
	if s.err = h.Host.Lease(s.want.place(), term); s.err != nil {
		s.failed(time.Now())
		return
	}
	s.leased, s.forEver = time.Now(), s.want.Alone
}

func (h *Holder) advertise(claims map[nodeip.LAN][]Claim) {
	for lan, all := range claims {
		own := h.Host.HardwareAddr(lan.Interface)
		for some := range slices.Chunk(all, claimsPerAdvert) {
			h.Socket.send(advert{h.Self, own, some}, netip.AddrPortFrom(lan.Everyone(), wellknown.BeaconPort))
		}
	}
}

func (h *Holder) show() {
	var holds []netip.Addr
	problems := map[string]string{}
	for _, s := range h.seats {
		switch owner := s.takenBy(); {
		case s.phase == holding:
			holds = append(holds, s.addr)
			delete(h.taken, s.addr)
		case !s.wanted:
		case owner != "":
			h.taken[s.addr] = time.Now()
			problems[s.addr.String()] = fmt.Sprintf("another machine, %s, has the floating address %s, so this node does not take it", owner, s.addr)
		case s.err != nil:
			problems[s.addr.String()] = fmt.Sprintf("this node cannot hold the floating address %s: %v", s.addr, s.err)
		case s.sightings == 0:
			delete(h.taken, s.addr)
		}
	}
	maps.DeleteFunc(h.taken, func(_ netip.Addr, at time.Time) bool { return time.Since(at) > takenFor })
	slices.SortFunc(holds, netip.Addr.Compare)
	h.Holds.Set(holds)
	h.Taken.Set(slices.SortedFunc(maps.Keys(h.taken), netip.Addr.Compare))
	h.Conditions.Replace(health.FloatingIP, problems)
}
