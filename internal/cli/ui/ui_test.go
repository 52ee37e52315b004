package ui

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"rove/internal/cluster"
	"rove/internal/mesh/remote"
	"rove/internal/mesh/report"
	"rove/internal/mesh/wire"
)

// lone is a server whose node notes an event every minute.
type lone struct {
	calls wire.Mux[wire.None]
	away  atomic.Bool
}

func newLone() *lone {
	l, began := &lone{}, time.Now()
	wire.Handle(&l.calls, remote.ListNodes, func(context.Context, wire.None, wire.None) ([]remote.Node, error) {
		return []remote.Node{{Name: "s1", Self: true}}, nil
	})
	wire.HandleStream(&l.calls, remote.Reach, func(ctx context.Context, _ wire.None, _ string) (wire.None, func(net.Conn), error) {
		return wire.None{}, func(conn net.Conn) { l.calls.Serve(ctx, wire.None{}, conn) }, nil
	})
	wire.Handle(&l.calls, report.GetStatus, func(context.Context, wire.None, wire.None) (report.Status, error) {
		return report.Status{Cluster: "c1"}, nil
	})
	wire.Handle(&l.calls, report.GetEvents, func(_ context.Context, _ wire.None, within time.Duration) (report.Events, error) {
		e := report.Events{Now: time.Now()}
		for at := began; !at.After(e.Now); at = at.Add(time.Minute) {
			if e.Now.Sub(at) <= within {
				e.Events = append(e.Events, report.Event{Time: at, Message: at.String()})
			}
		}
		return e, nil
	})
	return l
}

func (l *lone) Open(ctx context.Context) (net.Conn, error) {
	if l.away.Load() {
		return nil, errors.New("away")
	}
	near, far := net.Pipe()
	go l.calls.Serve(ctx, wire.None{}, far)
	return near, nil
}

func TestEverythingNeedsTheSecret(t *testing.T) {
	handler := (&Page{secret: "SECRET", watcher: &watcher{server: newLone()}}).handler(t.Context())
	for request, want := range map[string]int{
		"GET http://127.0.0.1:80/SECRET/": 200, "GET http://localhost:9/SECRET/state": 200, "GET http://[::1]/SECRET/page.js": 200,
		"GET http://127.0.0.1/SECRET": 302, "POST http://127.0.0.1/SECRET/state": 405,
		"GET http://127.0.0.1/": 403, "GET http://127.0.0.1/state": 403, "GET http://127.0.0.1/SECRETS/state": 403, "GET http://127.0.0.1//state": 403,
		"GET http://rebound.example/SECRET/state": 403,
	} {
		method, url, _ := strings.Cut(request, " ")
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, httptest.NewRequest(method, url, nil))
		if response.Code != want || want == http.StatusForbidden && strings.Contains(fmt.Sprint(response), "SECRET") {
			t.Errorf("%s: got %v", request, response)
		}
	}
}

func TestTheHistoryHasEachEventOnceAndOutlastsAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := newLone()
		w := &watcher{server: server}
		for minute := range 90 {
			server.away.Store(minute >= 30 && minute < 60)
			s, want := w.look(t.Context()), minute+1
			if server.away.Load() {
				want = 30
			}
			if len(s.Events) != want || s.Cluster != "c1" || (s.Error != "") != server.away.Load() {
				t.Fatalf("minute %d has %d events, and the error %q", minute, len(s.Events), s.Error)
			}
			time.Sleep(time.Minute)
		}
	})
}

func TestNodesAreGroupedBySite(t *testing.T) {
	member := func(name string, role cluster.Role, address, outside string) report.Member {
		m := report.Member{Node: remote.Node{Name: name, Role: role}}
		m.Outside, _ = netip.ParseAddr(outside)
		m.Address, _ = netip.ParseAddr(address)
		if prefix, err := netip.ParsePrefix(address); err == nil {
			m.Address = prefix.Addr()
			m.Status = &report.Status{LAN: prefix.Masked()}
		}
		return m
	}
	var got []string
	s := draw(report.Overview{Nodes: []report.Member{
		member("alike", cluster.Agent, "10.0.0.2/16", "203.0.113.2"), member("far", cluster.Agent, "10.9.0.2", ""), member("new", cluster.Agent, "", ""),
		member("off", cluster.Agent, "10.0.7.2", ""), member("s1", cluster.Server, "10.0.0.1/16", ""),
	}})
	for _, site := range s.Sites {
		got = append(got, site.Name)
		for _, n := range site.Nodes {
			got = append(got, n.Name)
		}
	}
	if want := "[10.0.0.0/16 s1 off 10.9.0.0/24 far unknown new 10.0.0.0/16 alike]"; fmt.Sprint(got) != want || len(s.Problems) != 3 {
		t.Errorf("got %s, and %d problems", got, len(s.Problems))
	}
}
