package portmux

import (
	"cmp"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"sync"
	"time"
)

const (
	// Limits on unfinished handshakes. The one per source keeps a single host from taking them all.
	maxPending          = 2048
	maxPendingPerSource = 256
	// fairShare is how many handshakes a source may have without standing out.
	fairShare = 16
	// calm is how long no connection must have been closed for a flood to be over.
	calm = 30 * time.Second
)

// pending holds the connections whose handshakes are unfinished. At a limit it closes an old one rather than
// refuse the new, so idle connections cannot keep out a caller that gets on with it.
type pending struct {
	mu sync.Mutex
	// bySource holds each source's, the oldest first.
	bySource map[netip.Addr][]*handshake
	total    int
	arrivals uint64
	// flood is set from an eviction until there is calm.
	flood *time.Timer
	// reported and evicted are when that last happened.
	reported, evicted time.Time
}

type handshake struct {
	conn    io.Closer
	source  netip.Addr
	arrival uint64
}

// admit counts a connection until settle is called, which reports false if it was closed to make room.
func (p *pending) admit(conn io.Closer, source netip.Addr, report func(error)) (settle func() bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if victim := p.victim(source); victim != nil {
		p.remove(victim)
		victim.conn.Close()
		p.noteFlood(victim.source, report)
	}
	if p.bySource == nil {
		p.bySource = map[netip.Addr][]*handshake{}
	}
	p.arrivals++
	p.total++
	h := &handshake{conn, source, p.arrivals}
	p.bySource[source] = append(p.bySource[source], h)
	return sync.OnceValue(func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		return p.remove(h)
	})
}

// victim returns the handshake that has to go for one more from source, if any: the oldest of the source with the most.
func (p *pending) victim(source netip.Addr) *handshake {
	if own := p.bySource[source]; len(own) >= maxPendingPerSource {
		return own[0]
	}
	if p.total < maxPending {
		return nil
	}
	var worst []*handshake
	for _, held := range p.bySource {
		if worst == nil || goesFirst(held, worst) {
			worst = held
		}
	}
	return worst[0]
}

func goesFirst(a, b []*handshake) bool {
	byCount := cmp.Compare(max(len(a), fairShare), max(len(b), fairShare))
	return byCount > 0 || byCount == 0 && a[0].arrival < b[0].arrival
}

func (p *pending) remove(h *handshake) (found bool) {
	held := p.bySource[h.source]
	i := slices.Index(held, h)
	if i < 0 {
		return false
	}
	p.total--
	p.bySource[h.source] = slices.Delete(held, i, i+1)
	if len(held) == 1 {
		delete(p.bySource, h.source)
	}
	return true
}

func (p *pending) noteFlood(source netip.Addr, report func(error)) {
	if report == nil {
		return
	}
	p.evicted = time.Now()
	if time.Since(p.reported) >= calm {
		p.reported = p.evicted
		report(fmt.Errorf("too many connections to the API port finish no handshake, such as those from %s; the oldest are closed to let others in", source))
	}
	if p.flood == nil {
		p.flood = time.AfterFunc(calm, func() { p.endFlood(report) })
	}
}

func (p *pending) endFlood(report func(error)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if left := calm - time.Since(p.evicted); left > 0 {
		p.flood.Reset(left)
		return
	}
	p.flood = nil
	report(nil)
}
