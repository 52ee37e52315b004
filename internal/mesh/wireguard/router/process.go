package router

import (
	"context"
	"encoding/json"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"rove/internal/base/observe"
	"rove/internal/mesh/portmux"
	"rove/internal/mesh/wire"
	"rove/internal/mesh/wireguard/device"
	"rove/internal/mesh/wireguard/frame"
	"rove/internal/mesh/wireguard/pathfinder"
	"rove/internal/mesh/wireguard/plan"
)

// process takes orders from whichever rove runs.
type process struct {
	edition string
	plans   chan plan.Plan
	// router is nil until the first plan.
	router atomic.Pointer[router]
}

// Serve runs until ctx ends, or it cannot do as a plan says.
func Serve(ctx context.Context, dir plan.Dir, edition string) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	p := &process{edition: edition, plans: make(chan plan.Plan)}
	control, err := wire.ListenUnix("unix", dir.Control())
	if err != nil {
		return err
	}
	go wire.Serve(ctx, control, func(conn net.Conn) { p.converse(ctx, conn) })

	var first plan.Plan
	select {
	case <-ctx.Done():
		return nil
	case first = <-p.plans:
	}
	port, err := openPort(first.Port)
	if err != nil {
		return err
	}
	defer port.close()
	r := newRouter(first.Self, port)
	port.listen(func(out *outbox, from netip.AddrPort, f frame.Frame) { r.take(out, pathfinder.Leg{Addr: from}, f) })
	if err := r.follow(first); err != nil {
		return err
	}
	p.router.Store(r)
	callers, err := portmux.Listen(dir.Handoff(), nil)
	if err != nil {
		return err
	}
	go wire.Serve(ctx, callers, r.streams.accept)
	go func() { fail(p.steer(ctx, r)) }()
	return configure(ctx, r)
}

func (p *process) converse(ctx context.Context, conn net.Conn) {
	report := plan.Report{Edition: p.edition}
	if r := p.router.Load(); r != nil {
		report.Paths = r.paths()
	}
	if json.NewEncoder(conn).Encode(report) != nil {
		return
	}
	for orders := json.NewDecoder(conn); ; {
		var next plan.Plan
		if orders.Decode(&next) != nil {
			return
		}
		select {
		case p.plans <- next:
		case <-ctx.Done():
			return
		}
	}
}

// steer gives the router its plans and its ticks.
func (p *process) steer(ctx context.Context, r *router) error {
	ticks := time.NewTicker(pathfinder.Pace)
	defer ticks.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticks.C:
			r.tick()
		case next := <-p.plans:
			if err := r.follow(next); err != nil {
				return err
			}
		}
	}
}

// configure keeps the device in step with the router, and returns why it has stopped.
func configure(ctx context.Context, r *router) error {
	var d device.Device
	defer d.Close()
	wake, cancel := observe.Wake(&r.changed)
	defer cancel()
	for {
		again, err := d.Apply(r.deviceConfig())
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-wake:
		case <-time.After(again):
		}
	}
}
