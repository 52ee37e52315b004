package hostnet

import (
	"context"
	"net/netip"
	"time"

	"rove/internal/address"
	"rove/internal/atomicfile"
	"rove/internal/observe"
)

// Follower keeps the node's address in step with the host's network.
type Follower struct {
	// Network and Address are its outputs.
	Network observe.Value[address.Snapshot]
	Address observe.Value[address.State]
	// Evidence is its input: this host's end of each connection with a peer.
	Evidence observe.Value[[]netip.Addr]

	path    string
	tracker address.Tracker
	changed observe.Signal
	recheck *time.Timer
}

// NewFollower returns a follower that remembers its choice in the file at path.
func NewFollower(path string, pin address.Pin) *Follower {
	// Without the file the choice is made afresh, so a damaged one is no error.
	remembered, _ := atomicfile.Load[address.Choice](path)
	f := &Follower{path: path, tracker: address.Tracker{Pin: pin, Remembered: remembered}}
	f.recheck = time.AfterFunc(time.Hour, f.changed.Notify)
	return f
}

// Start returns once the outputs are set, with the loop that keeps them current.
func (f *Follower) Start(ctx context.Context) (observe.Loop, error) {
	if err := Watch(ctx, &f.changed); err != nil {
		return observe.Loop{}, err
	}
	loop := observe.Loop{Inputs: []observe.Source{&f.changed, &f.Evidence}, Step: f.step}
	return loop, observe.Poll(ctx, f.observe)
}

func (f *Follower) step(ctx context.Context) error {
	if err := f.observe(ctx); err != nil || !f.tracker.Remembered.Addr.IsValid() {
		return err
	}
	return atomicfile.Save(f.path, f.tracker.Remembered)
}

func (f *Follower) observe(context.Context) error {
	snapshot, err := Read()
	if err != nil {
		return err
	}
	state, recheck := f.tracker.Observe(time.Now(), snapshot, f.Evidence.Get())
	if recheck > 0 {
		f.recheck.Reset(recheck)
	}
	f.Network.Set(snapshot)
	f.Address.Set(state)
	return nil
}
