package follow

import (
	"context"
	"crypto/tls"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"rove/internal/base/fsutil"
	"rove/internal/base/observe"
	"rove/internal/mesh/remote"
	"rove/internal/mesh/wire"
)

// apiName is in the API's certificate, and no agent can get a certificate for it.
const apiName = "kubernetes.default.svc"

// path is a way to a server.
type path struct {
	local  netip.Addr
	remote netip.AddrPort
}

// session is a server that has proved itself, and is being heard.
type session struct {
	Greeting
	path path
	// heard ends with the session, and carries ends once the connections on its path are given up.
	heard, carries context.Context
}

// servers are the sessions. It notifies when they change.
type servers struct {
	observe.Signal
	tls *tls.Config
	// memory is the file with the targets of the last greeting.
	memory string

	mu       sync.Mutex
	sessions []session
	// known are from servers. Any user of the machine can suggest others, which so must not push those out.
	known, suggested []string
	calling          map[string]bool
	paths            map[path]*life
}

// life is that of the connections on a path.
type life struct {
	context.Context
	end context.CancelFunc
	// missed is since when other paths have been heard, and this one not.
	missed time.Time
}

// best returns the oldest session whose server is serving, or else any, since that one may relay.
func (s *servers) best() (_ session, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.sessions) == 0 {
		return session{}, false
	}
	return s.sessions[max(0, slices.IndexFunc(s.sessions, func(other session) bool { return other.Serving }))], true
}

// await returns the best session once there is one.
func (s *servers) await(ctx context.Context) (best session, err error) {
	err = observe.Until(ctx, func() (found bool) {
		best, found = s.best()
		return found
	}, s)
	return best, err
}

func (s *servers) suggest(targets ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.suggested = union(targets, s.suggested)
}

// run looks for servers while none is serving.
func (s *servers) run(ctx context.Context, nearby func(context.Context, func(target string))) {
	isServed := func() bool {
		best, _ := s.best()
		return best.Serving
	}
	observe.Follow(ctx, isServed, func(searching context.Context, isServed bool) {
		for began := time.Now(); !isServed && searching.Err() == nil; {
			lost := time.Since(began)
			round, end := context.WithTimeout(searching, min(500*time.Millisecond+lost/60, 3*time.Second))
			patience := min(wire.ConnectTimeout+lost/4, wire.SlowConnectTimeout)
			for _, target := range s.targets() {
				go s.call(ctx, target, patience)
			}
			var strangers atomic.Int32
			nearby(round, func(target string) {
				if strangers.Add(1) <= maxTargets {
					go s.call(ctx, target, patience)
				}
			})
			<-round.Done()
			end()
		}
	}, s)
}

func (s *servers) targets() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Concat(s.known, s.suggested)
}

// call has a session with the server at a target, if there is one, for as long as that is heard.
func (s *servers) call(ctx context.Context, target string, limit time.Duration) {
	if !s.setCalling(target, true) {
		return
	}
	defer s.setCalling(target, false)
	for wasHeard := true; wasHeard; { // it may only have stalled
		wasHeard = s.listen(ctx, target, limit)
	}
}

// listen has one session.
func (s *servers) listen(ctx context.Context, target string, limit time.Duration) (wasHeard bool) {
	began := time.Now()
	dialling, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	_, conn, err := greet.Stream(dialling, remote.Server{Target: target, TLS: s.tls}, wire.None{})
	if err != nil {
		return false
	}
	defer conn.(*tls.Conn).NetConn().Close() // TLS's goodbye would wait on a dead path
	patience := 4*heartbeat + time.Since(began)
	heard, end := context.WithCancel(ctx)
	defer end()
	p := path{wire.AddrPort(conn.LocalAddr()).Addr(), wire.AddrPort(conn.RemoteAddr())}
	defer s.drop(heard)
	for ctx.Err() == nil {
		_ = conn.SetDeadline(time.Now().Add(patience))
		g, err := wire.Receive[Greeting](conn, wire.FromStranger)
		if err != nil || !s.hear(ctx, session{Greeting: g, path: p, heard: heard}) {
			break
		}
		wasHeard = true
	}
	return wasHeard
}

func (s *servers) setCalling(target string, calling bool) (changed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	changed = s.calling[target] != calling
	if s.calling[target] = calling; !calling {
		delete(s.calling, target)
	}
	return changed
}

// hear takes a greeting, and returns false if its server has a session already.
func (s *servers) hear(ctx context.Context, news session) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.sessions, func(other session) bool { return other.Server == news.Server })
	if i >= 0 && s.sessions[i].heard != news.heard {
		return false
	}
	if i < 0 || !slices.Equal(s.sessions[i].Targets, news.Targets) {
		s.known = union([]string{news.path.remote.String()}, news.Targets, s.known)
		s.remember()
	}
	if s.paths[news.path] == nil {
		carries, end := context.WithCancel(ctx)
		s.paths[news.path] = &life{Context: carries, end: end}
	}
	news.carries = s.paths[news.path]
	if i < 0 {
		s.sessions = append(s.sessions, news)
	} else {
		s.sessions[i] = news
	}
	s.changed()
	return true
}

func (s *servers) remember() {
	if s.memory != "" {
		_ = fsutil.Save(s.memory, s.known) // without it, the next proxy has the kubeconfig's and the LAN
	}
}

func (s *servers) drop(heard context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sessions = slices.DeleteFunc(s.sessions, func(other session) bool { return other.heard == heard })
	s.changed()
}

// changed closes the connections on the paths that have gone quiet, so that watches start again. Until another has
// been heard for a while they stay, since the laptop's own network may only have stalled.
func (s *servers) changed() {
	for p, l := range s.paths {
		switch {
		case len(s.sessions) == 0 || slices.ContainsFunc(s.sessions, func(live session) bool { return live.path == p }):
			l.missed = time.Time{}
		case l.missed.IsZero():
			l.missed = time.Now()
		case time.Since(l.missed) > 3*heartbeat:
			l.end()
			delete(s.paths, p)
		}
	}
	s.Notify()
}
