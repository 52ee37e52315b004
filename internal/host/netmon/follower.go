package netmon

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"time"

	"rove/internal/base/fsutil"
	"rove/internal/base/observe"
	"rove/internal/host/nodeip"
)

// Follower keeps the node's addresses in step with the host's network.
type Follower struct {
	// Network and Address are its outputs, and Conflict a contradiction among the settings.
	Network  observe.Value[nodeip.Snapshot]
	Address  observe.Value[nodeip.State]
	Conflict observe.Value[error]
	// Evidence and VPN are its inputs: this host's end of each connection with a peer, and its addresses on the VPN.
	Evidence, VPN observe.Value[[]netip.Addr]

	read     func() (nodeip.Snapshot, error)
	path     string
	memory   Memory
	trackers []nodeip.Tracker
	changed  observe.Signal
	recheck  *time.Timer
}

// Memory is what a follower keeps on disk.
type Memory struct {
	nodeip.Choice
	// Former holds the last few addresses that the node has left, the newest first.
	Former []netip.Addr `json:"former,omitempty"`
}

const formerKept = 8

func (m Memory) movedTo(next nodeip.Choice) Memory {
	former := slices.DeleteFunc(append([]netip.Addr{m.Addr}, m.Former...), func(a netip.Addr) bool { return !a.IsValid() || a == next.Addr })
	return Memory{next, former[:min(len(former), formerKept)]}
}

// NewFollower returns a follower that remembers its choice in the file at path.
func NewFollower(path string, demand nodeip.Demand) *Follower {
	f := &Follower{read: Read, path: path, trackers: demand.Trackers()}
	// Without the file the choice is made afresh, so a damaged one is no error.
	f.memory, _ = fsutil.Load[Memory](path)
	f.trackers[0].Remembered = f.memory.Choice
	f.recheck = time.AfterFunc(time.Hour, f.changed.Notify)
	return f
}

// Start returns once the outputs are set, with the loop that keeps them current.
func (f *Follower) Start(ctx context.Context) (observe.Loop, error) {
	if err := Watch(ctx, &f.changed); err != nil {
		return observe.Loop{}, err
	}
	loop := observe.Loop{Inputs: []observe.Source{&f.changed, &f.Evidence, &f.VPN}, Step: f.step}
	return loop, observe.Poll(ctx, f.observe)
}

func (f *Follower) step(ctx context.Context) error {
	if err := f.observe(ctx); err != nil || !f.trackers[0].Remembered.Addr.IsValid() {
		return err
	}
	f.memory = f.memory.movedTo(f.trackers[0].Remembered)
	return fsutil.Save(f.path, f.memory)
}

func (f *Follower) observe(context.Context) error {
	snapshot, err := f.read()
	if err != nil {
		return err
	}
	var states []nodeip.State
	var conflict error
	soonest := time.Hour
	for i := range f.trackers {
		t := &f.trackers[i]
		t.Pin.VPN = t.Family.Pick(f.VPN.Get())
		state, recheck := t.Observe(time.Now(), snapshot, f.Evidence.Get())
		states = append(states, state)
		soonest = min(soonest, cmp.Or(recheck, soonest))
		if t.Pin.OnVPN {
			conflict = cmp.Or(conflict, t.Pin.Contradiction(snapshot))
		}
	}
	for _, second := range states[1:] {
		states[0] = states[0].With(second)
	}
	f.recheck.Reset(soonest)
	f.Conflict.Set(conflict)
	f.Network.Set(snapshot)
	f.Address.Set(states[0])
	return nil
}
