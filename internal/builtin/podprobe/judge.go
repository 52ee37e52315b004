package podprobe

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"rove/internal/base/fault"
	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/builtin/podnet"
	"rove/internal/builtin/podprobe/blame"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/mesh"
	"rove/internal/mesh/addrbook"
)

// hearing is how long blame has to stay on a node to become the verdict. By then those that it concerns have tried too.
const hearing = 2*patience + time.Second

// Judge comes to a verdict on every node from what all have published, and shows it as conditions.
type Judge struct {
	Settings   cluster.Settings
	Mesh       *mesh.Mesh
	Conditions *health.Conditions

	Verdicts observe.Value[blame.Verdicts]

	// suspects holds since when each has had the blame.
	suspects map[identity.ID]time.Time
}

// Run judges until ctx ends.
func (j *Judge) Run(ctx context.Context) {
	var heard observe.Signal
	observe.Loop{Inputs: []observe.Source{j.Mesh, j.Mesh.Book, &heard}, Step: func(context.Context) error {
		present := j.Mesh.Present()
		verdicts, opened := j.judge(present, time.Now())
		if opened {
			time.AfterFunc(hearing, heard.Notify)
		}
		j.Verdicts.Set(verdicts)
		j.show(present, verdicts)
		return nil
	}}.Run(ctx)
}

// judge also reports whether there is a new suspect.
func (j *Judge) judge(present []addrbook.Entry, now time.Time) (_ blame.Verdicts, opened bool) {
	cutOff := blame.CutOff(nodesOf(present))
	verdicts := blame.Verdicts{}
	suspects := map[identity.ID]time.Time{}
	for _, e := range present {
		id := e.ID()
		if e.Node != nil {
			verdicts[id] = blame.Undecided
		}
		if !cutOff[id] {
			continue
		}
		since, known := j.suspects[id]
		if !known {
			since = now
			opened = true
		}
		suspects[id] = since
		confessed := e.Probe.Faulty || e.Probe.NAT.IsValid() && len(e.Probe.Unreached) > 0
		if confessed || now.Sub(since) >= hearing {
			verdicts[id] = blame.Blamed
		}
	}
	j.suspects = suspects

	// The hearing of a node that it does not reach may yet turn against the accuser.
	onTrial := func(id identity.ID) bool { return cutOff[id] && verdicts[id] != blame.Blamed }
	for _, e := range present {
		if id := e.ID(); e.Probe.Settled && !cutOff[id] && !slices.ContainsFunc(e.Probe.Unreached, onTrial) {
			verdicts[id] = blame.Cleared
		}
	}
	return verdicts, opened
}

func (j *Judge) show(present []addrbook.Entry, verdicts blame.Verdicts) {
	own, others := map[string]string{}, map[string]string{}
	for i, e := range present {
		switch {
		case verdicts[e.ID()] != blame.Blamed:
		case i > 0:
			others[e.Name] = j.explain(e, present, verdicts).Error()
		case !e.Probe.Faulty: // which has a condition of its own
			own[""] = j.explain(e, present, verdicts).Error()
		}
	}
	j.Conditions.Replace(health.CutOff, own)
	j.Conditions.Replace(health.PeerCutOff, others)
}

func (j *Judge) explain(e addrbook.Entry, present []addrbook.Entry, verdicts blame.Verdicts) error {
	if e.Probe.Faulty {
		return fault.Errorf("pods do not work on %s, so new ones go elsewhere", e.Name).Remedy("rove status there says why")
	}
	what := fmt.Sprintf("pods on %s are cut off from those on %s, so new ones go elsewhere", e.Name, beyond(e, present, verdicts))
	if e.Probe.NAT.IsValid() {
		return fault.Errorf("%s: %s", what, BehindNAT(e)).Remedy(NATRemedy)
	}
	backend := j.Settings.Resolve(e.Network.Choice)
	if i := slices.IndexFunc(present, func(other addrbook.Entry) bool { return miss(e, other) }); i >= 0 {
		backend = podnet.Between(j.Settings, e, present[i])
	}
	traits := podnet.TraitsOf(backend, j.Settings)
	return fault.Errorf("%s: %s", what, traits.Failure).Remedy("%s", traits.Remedy)
}

// miss reports whether either of two nodes does not reach the other.
func miss(a, b addrbook.Entry) bool {
	return slices.Contains(a.Probe.Unreached, b.ID()) || slices.Contains(b.Probe.Unreached, a.ID())
}

// NATRemedy is what to do about a node that BehindNAT describes.
const NATRemedy = "only WireGuard crosses NAT: upgrade rove on every node, and use flannel-backend vxlan or wireguard-native"

// BehindNAT says how a node is known to be behind NAT.
func BehindNAT(e addrbook.Entry) string {
	return fmt.Sprintf("%s is behind NAT, at %s, and the servers see it at %s", e.Name, e.Address, e.Probe.NAT)
}

// beyond names a few of the nodes that e does not reach, or is not reached by.
func beyond(e addrbook.Entry, present []addrbook.Entry, verdicts blame.Verdicts) string {
	const few = 3
	var names []string
	for _, other := range present {
		if verdicts[other.ID()] != blame.Blamed && miss(e, other) {
			names = append(names, other.Name)
		}
	}
	slices.Sort(names)
	switch {
	case len(names) == 0:
		return "other nodes"
	case len(names) > few:
		return strings.Join(names[:few], ", ") + " and more"
	}
	return strings.Join(names, ", ")
}
