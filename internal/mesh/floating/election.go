package floating

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"net/netip"
	"slices"
	"time"

	"rove/internal/cluster/identity"
)

const (
	// beat is the time between two adverts.
	beat = 300 * time.Millisecond
	// silence is how long a holder may go unheard: three adverts can be lost.
	silence = 4*beat + beat/3
	// retryAfter is the pause before an address that another machine had is probed again.
	retryAfter = 2 * time.Second
	// recheckEvery is how often a holder announces the address again, and looks for another machine that has it.
	recheckEvery = 10 * time.Second
	// repeats is how often news goes out, in case a packet is lost.
	repeats = 3
)

// Fitness is how well a node would serve an address. A fitter node takes it over, and an equal one does not.
type Fitness int

// The degrees. They cross the wire.
const (
	Unfit Fitness = iota
	// Degraded is better than nobody.
	Degraded
	Healthy
)

// Claim is what a node says of one address. One that is Unfit has just given it up.
type Claim struct {
	Addr    netip.Addr `json:"address"`
	Fitness Fitness    `json:"fitness"`
	// Holding is false while the node is still probing.
	Holding bool `json:"holding,omitempty"`
}

type phase int

const (
	listening phase = iota
	probing
	holding
)

// election is one node's part in who holds one address. It needs no quorum: each side of a partition gets a holder, and
// of two that hear each other the weaker gives way.
type election struct {
	self    identity.ID
	addr    netip.Addr
	fitness Fitness
	phase   phase

	// due is when to probe next.
	due      time.Time
	lastStep time.Time
	// asked is whether a probe is under way.
	asked bool
	// rivals has when each member that this node gives way to was last heard.
	rivals map[identity.ID]time.Time
	// members are the hardware addresses of those that have claimed the address.
	members []string
	// announcements and farewells are how many are still to be sent.
	announcements, farewells int

	// stranger is the hardware address of another machine that has the address, and sightings how often in a row.
	stranger  string
	sightings int
}

// actions are what a step asks for.
type actions struct {
	probe, announce bool
	// claim is nil if there is nothing to say.
	claim *Claim
}

func newElection(self identity.ID, addr netip.Addr, now time.Time) *election {
	e := &election{self: self, addr: addr, lastStep: now, rivals: map[identity.ID]time.Time{}}
	e.listen(now)
	return e
}

func (e *election) listen(now time.Time) {
	if e.phase == holding {
		e.farewells = repeats
	}
	e.phase = listening
	e.due = now.Add(silence)
}

func (e *election) hold(now time.Time) {
	e.phase = holding
	e.announcements = repeats
	e.due = now.Add(recheckEvery)
}

// step is called every beat. alone means that no other member could hold the address.
func (e *election) step(now time.Time, fitness Fitness, alone bool) (a actions) {
	// A process that was frozen has to find out what happened meanwhile.
	if wasAway := now.Sub(e.lastStep) > silence; wasAway && !alone || fitness == Unfit {
		e.listen(now)
	}
	e.lastStep = now
	e.fitness = fitness
	if !e.asked && !now.Before(e.due) {
		e.asked = true
		a.probe = true
		e.phase = max(e.phase, probing)
	}
	if e.phase == holding && e.announcements > 0 {
		e.announcements--
		a.announce = true
	}
	switch {
	case e.phase != listening && !alone:
		a.claim = &Claim{e.addr, fitness, e.phase == holding}
	case e.farewells > 0:
		e.farewells--
		a.claim = &Claim{Addr: e.addr, Fitness: Unfit}
	}
	return a
}

// hear takes another member's claim.
func (e *election) hear(now time.Time, from identity.ID, hardwareAddr string, c Claim) {
	if !slices.Contains(e.members, hardwareAddr) {
		e.members = append(e.members, hardwareAddr)
	}
	if c.Holding {
		e.stranger, e.sightings = "", 0
	}
	maps.DeleteFunc(e.rivals, func(_ identity.ID, heard time.Time) bool { return now.Sub(heard) > silence })
	_, wasRival := e.rivals[from]
	delete(e.rivals, from)
	switch {
	case e.yieldsTo(from, c):
		e.rivals[from] = now
		e.listen(now)
	case e.phase == holding && (c.Holding || c.Fitness == Unfit):
		e.announcements = repeats // some neighbours have the other's hardware address
	case e.phase == listening && c.Fitness == Unfit && wasRival && len(e.rivals) == 0:
		e.due = now // the last rival has let go, so its silence need not be waited for
	}
}

func (e *election) yieldsTo(from identity.ID, c Claim) bool {
	switch {
	case c.Fitness == Unfit, e.phase == holding && !c.Holding:
		return false
	case c.Fitness != e.fitness:
		return c.Fitness > e.fitness
	case e.phase == listening, e.phase == probing && c.Holding:
		return true
	}
	return cmp.Or(cmp.Compare(e.lot(from), e.lot(e.self)), cmp.Compare(from, e.self)) > 0
}

// lot breaks ties in a way that spreads addresses over nodes.
func (e *election) lot(id identity.ID) uint32 {
	digest := sha256.Sum256(append(e.addr.AsSlice(), id...))
	return binary.BigEndian.Uint32(digest[:])
}

// probed takes the hardware addresses that answered for the address. A member's is no obstacle: it is frozen or less
// fit, and is about to let go.
func (e *election) probed(now time.Time, owners []string) {
	e.asked = false
	i := slices.IndexFunc(owners, func(owner string) bool { return !slices.Contains(e.members, owner) })
	if i >= 0 {
		e.stranger = owners[i]
		e.sightings++
		e.failed(now)
		return
	}
	e.stranger, e.sightings = "", 0
	switch e.phase {
	case holding:
		e.announcements = max(e.announcements, 1)
		e.due = now.Add(recheckEvery)
	case probing:
		e.hold(now)
	case listening: // it has given way meanwhile
	}
}

// failed is for a probe or a lease that did.
func (e *election) failed(now time.Time) {
	e.asked = false
	e.listen(now)
	e.due = now.Add(retryAfter)
}

// takenBy returns the hardware address of another machine that has the address. Once is not enough: that may be a
// member's lease, running out.
func (e *election) takenBy() string {
	if e.sightings < 2 {
		return ""
	}
	return e.stranger
}
