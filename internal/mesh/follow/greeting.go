// Package follow is the proxy on a laptop's loopback that leads to a cluster's API wherever that has moved. It holds no
// credential, and passes TLS through.
package follow

import (
	"context"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/wire"
)

const (
	// greet needs no credential. Greetings follow on its connection, as the heartbeat.
	greet wire.Method[wire.None, wire.None] = "greet"
	// ListTargets returns those of a greeting.
	ListTargets wire.Method[wire.None, []string] = "list-targets"
)

const (
	heartbeat  = 500 * time.Millisecond
	maxTargets = 64
)

// Greeting is what a server tells anyone. The API's certificate tells as much.
type Greeting struct {
	Server string `json:"server"`
	// Serving is whether its own API server is ready.
	Serving bool `json:"serving"`
	// Targets are each host:port at which a server may be.
	Targets []string `json:"targets"`
}

// Greet makes a server greet whoever asks.
func Greet(mux *wire.Mux[wire.None], current func() Greeting) {
	// However many ask, it is worked out only so often.
	var latest observe.Value[Greeting]
	refresh := &rate.Sometimes{Interval: heartbeat / 2}
	wire.HandleStream(mux, greet, func(context.Context, wire.None, wire.None) (wire.None, func(net.Conn), error) {
		return wire.None{}, func(conn net.Conn) {
			for ; ; time.Sleep(heartbeat) {
				refresh.Do(func() { latest.Set(current()) })
				_ = conn.SetWriteDeadline(time.Now().Add(wire.SlowConnectTimeout))
				if wire.Send(conn, latest.Get()) != nil {
					return
				}
			}
		}, nil
	})
}

// Targets returns each host:port at which one of the servers among members may be found.
func Targets(members []addrbook.Entry, frontend cluster.Frontend, tlsNames []string) (targets []string) {
	var named []string
	for _, m := range members {
		if !m.IsServer() {
			continue
		}
		targets = append(targets, m.Direct()...)
		named = append(named, m.Named()...)
		for _, host := range slices.Concat(cluster.Strings(frontend.Floating(m.Front.Subnets)), tlsNames) {
			if !strings.HasPrefix(host, "*") {
				named = append(named, net.JoinHostPort(host, strconv.Itoa(int(m.Port))))
			}
		}
	}
	return union(named[:min(len(named), maxTargets/2)], targets)
}

// union keeps the order, and at most maxTargets.
func union(lists ...[]string) (all []string) {
	for _, target := range slices.Concat(lists...) {
		if !slices.Contains(all, target) && len(all) < maxTargets {
			all = append(all, target)
		}
	}
	return all
}
