package datapath

import (
	"context"
	"net/netip"
	"slices"
	"sync"

	"rove/internal/base/observe"
	"rove/internal/mesh/apilb"
)

// paths turns plans into backends.
type paths struct {
	observe.Signal

	mu       sync.Mutex
	plan     Plan
	lives    map[netip.AddrPort]context.CancelFunc
	backends []apilb.Backend
}

// follow takes a new plan, and ends the lives of the paths that it shows to have died.
func (p *paths) follow(next Plan) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var backends []apilb.Backend
	lives := map[netip.AddrPort]context.CancelFunc{}
	for _, server := range next.Servers {
		// One server may be where another was.
		if lives[server.Addr] != nil || server.Link == 0 && isLinked(next, server.Addr) {
			continue
		}
		backend := apilb.Backend{Addr: server.Addr, Ready: server.Ready, Local: server.Local, Fallback: true}
		if old, known := find(p.backends, server.Addr); known && !lostLink(p.plan, next, server) {
			backend.Life, lives[server.Addr] = old.Life, p.lives[server.Addr]
			delete(p.lives, server.Addr)
		} else {
			backend.Life, lives[server.Addr] = context.WithCancel(context.Background())
		}
		backends = append(backends, backend)
	}
	for _, end := range p.lives {
		end()
	}
	p.plan, p.lives, p.backends = next, lives, backends
	p.Notify()
}

func isLinked(plan Plan, addr netip.AddrPort) bool {
	return slices.ContainsFunc(plan.Servers, func(s Server) bool { return s.Addr == addr && s.Link != 0 })
}

// lostLink reports whether the run of rove that had a link to a server has lost that.
func lostLink(before, next Plan, server Server) bool {
	return before.Writer == next.Writer && slices.ContainsFunc(before.Servers, func(was Server) bool {
		return was.Addr == server.Addr && was.Link != 0 && was.Link != server.Link
	})
}

func (p *paths) all() []apilb.Backend {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.backends
}

func find(backends []apilb.Backend, addr netip.AddrPort) (apilb.Backend, bool) {
	if i := slices.IndexFunc(backends, func(b apilb.Backend) bool { return b.Addr == addr }); i >= 0 {
		return backends[i], true
	}
	return apilb.Backend{}, false
}
