package portmux

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"rove/internal/base/observe"
)

type closer struct{ closed bool }

func (c *closer) Close() error {
	c.closed = true
	return nil
}

func host(i int) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}) }

func TestWhoMakesRoom(t *testing.T) {
	for _, row := range []struct {
		name                 string
		sources, connections int
		// slow is how many handshakes another host has begun before those, and wantClosed how many of them are closed.
		slow, wantClosed int
	}{
		{"one source", 1, 10 * maxPending, 1, 0},
		{"ten sources", 10, 10 * maxPending, 100, 0},
		{"a source for each, so the oldest goes", maxPending, maxPending, 3, 3},
	} {
		var p pending
		slow := make([]closer, row.slow)
		for i := range slow {
			p.admit(&slow[i], host(60000), nil)
		}
		for i := range row.connections {
			p.admit(&closer{}, host(i%row.sources), nil)
		}
		closed := 0
		for _, c := range slow {
			if c.closed {
				closed++
			}
		}
		if closed != row.wantClosed || p.total > maxPending || len(p.bySource[host(0)]) > maxPendingPerSource {
			t.Errorf("%s: %d slow ones were closed, and %d are pending, %d from one source", row.name, closed, p.total, len(p.bySource[host(0)]))
		}
	}
}

func TestAFewHandshakesDoNotStandOut(t *testing.T) {
	var p pending
	for i := range maxPending {
		p.admit(&closer{}, host(i), nil)
	}
	var first closer
	p.admit(&first, host(60000), nil)
	for range fairShare - 1 {
		p.admit(&closer{}, host(60000), nil)
	}
	if first.closed {
		t.Error("it was closed ahead of older ones")
	}
}

func TestOnlyUnfinishedHandshakesAreClosed(t *testing.T) {
	var p pending
	var finished, idle closer
	settleFinished := p.admit(&finished, host(1), nil)
	settleIdle := p.admit(&idle, host(1), nil)
	settleFinished()
	for range maxPendingPerSource {
		p.admit(&closer{}, host(1), nil)
	}
	if finished.closed || !settleFinished() {
		t.Error("a finished one was closed")
	}
	if !idle.closed || settleIdle() {
		t.Error("the idle one passes for open")
	}
}

func TestFloodIsReportedUntilThereIsCalm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p pending
		var reported observe.Value[error]
		after := func(connections int, wait time.Duration, want bool) {
			t.Helper()
			for range connections {
				p.admit(&closer{}, host(1), reported.Set)
			}
			time.Sleep(wait)
			if err := reported.Get(); (err != nil) != want {
				t.Errorf("%s after %d more: %v", wait, connections, err)
			}
		}
		after(maxPendingPerSource, 0, false)
		after(1, calm-time.Second, true)
		after(1, calm-time.Second, true)
		after(0, 2*time.Second, false)
		after(1, 0, true)
	})
}

func TestCallersGetPastIdleConnections(t *testing.T) {
	var reported observe.Value[error]
	var strays atomic.Int32
	m := Mux{Report: reported.Set}
	taken := make(chan string, 1)
	m.Handle("rove-link", func(context.Context, net.Conn, func()) { taken <- "rove-link" })
	m.HandleAPI(func(_ context.Context, call Call) {
		if call.ServerName != "" {
			taken <- "h2"
		} else if _, err := call.Conn.Write(nil); err != nil {
			strays.Add(1)
		}
	})
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	go m.Serve(t.Context(), l)
	dial := func(from string) net.Conn {
		conn, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}).Dial("tcp", l.Addr().String())
		must(t, err)
		t.Cleanup(func() { conn.Close() })
		must(t, conn.SetDeadline(time.Now().Add(30*time.Second)))
		return conn
	}
	oldest := dial("127.0.1.0")
	fmt.Fprint(oldest, "\x16") // the first byte of a ClientHello
	for i := range 2500 {
		dial(fmt.Sprint("127.0.1.", i%10))
	}
	_, _ = io.ReadAll(oldest) // until it is closed

	for _, from := range []string{"127.0.0.1", "127.0.2.1", "127.0.1.3"} {
		for _, protocol := range []string{"rove-link", "h2"} {
			_ = tls.Client(dial(from), &tls.Config{ServerName: "a.example", NextProtos: []string{protocol}}).Handshake() // which is cut off
			select {
			case got := <-taken:
				if got != protocol {
					t.Errorf("%s from %s was taken for %s", protocol, from, got)
				}
			default:
				t.Errorf("%s from %s did not get in", protocol, from)
			}
		}
	}
	if err := reported.Get(); err == nil || !strings.Contains(err.Error(), "from 127.0.1.") {
		t.Errorf("it reported %v", err)
	}
	if strays.Load() > 0 {
		t.Error("a connection that was closed went on to the API")
	}
}
