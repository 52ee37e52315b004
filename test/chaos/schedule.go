// Package chaos draws schedules of faults, and judges what clients saw under them. It only decides.
package chaos

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// Kind is a kind of fault.
type Kind string

// The kinds.
const (
	Move      Kind = "move"
	Swap      Kind = "swap"
	MoveAll   Kind = "move-all"
	Flap      Kind = "flap"
	KillChild Kind = "kill-child"
	KillRove  Kind = "kill-rove"
	Crash     Kind = "crash"
	Freeze    Kind = "freeze"
	Partition Kind = "partition"
	Deafen    Kind = "partition-one-way"
	Wipe      Kind = "wipe"
	ColdStart Kind = "cold-start"
	// Revert puts a server's disk back to how it was a little earlier.
	Revert Kind = "revert-one-disk"
	// RevertAll does so to every server's, to one moment. What was written since is lost.
	RevertAll Kind = "revert-all"
	// WipeFirst wipes the first server, and starts it as on its first day.
	WipeFirst Kind = "wipe-first-server"
)

var kinds = []Kind{Move, Swap, MoveAll, Flap, KillChild, KillRove, Crash, Freeze, Partition, Deafen, Wipe, ColdStart, Revert, RevertAll, WipeFirst}

// The cluster. A server's name starts with s.
var (
	Nodes = []string{"s1", "s2", "s3", "a1", "a2"}

	agentChildren  = []string{"containerd", "kubelet", "kube-proxy", "coredns"}
	serverChildren = append([]string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"}, agentChildren...)
)

// IsServer reports whether a node is one.
func IsServer(node string) bool { return strings.HasPrefix(node, "s") }

// Fault is one step. Each kind uses the fields that it needs.
type Fault struct {
	Kind        Kind
	Node, Other string
	Child       string
	// LAN is 1 or 2. When all move it is to one, which is then their only way to find each other.
	LAN   int
	Lasts time.Duration
}

// OnlyMoves reports whether the fault does nothing but change addresses.
func (f Fault) OnlyMoves() bool { return slices.Contains([]Kind{Move, Swap, MoveAll, Flap}, f.Kind) }

func (f Fault) String() string {
	switch f.Kind {
	case Move:
		return fmt.Sprint(f.Kind, " ", f.Node, " to LAN ", f.LAN)
	case MoveAll, ColdStart:
		return fmt.Sprint(f.Kind, " to LAN ", f.LAN)
	case Swap:
		return fmt.Sprint(f.Kind, " ", f.Node, " ", f.Other)
	case KillChild:
		return fmt.Sprint(f.Kind, " ", f.Node, " ", f.Child)
	case RevertAll, WipeFirst:
		return string(f.Kind)
	case Flap, Wipe:
		return fmt.Sprint(f.Kind, " ", f.Node)
	default:
		return fmt.Sprint(f.Kind, " ", f.Node, " for ", f.Lasts)
	}
}

// Draw returns a seed's schedule. Every kind comes once before any comes again.
func Draw(seed uint64, length int) (schedule []Fault) {
	random := rand.New(rand.NewPCG(seed, 0))
	for len(schedule) < length {
		for _, kind := range random.Perm(len(kinds)) {
			order := random.Perm(len(Nodes))
			f := Fault{Kind: kinds[kind], Node: Nodes[order[0]], Other: Nodes[order[1]], LAN: 1 + random.IntN(2), Lasts: time.Duration(1+random.IntN(8)) * time.Second}
			if f.Kind == Revert {
				f.Node = Nodes[order[0]%3] // an agent has no data to lose
			}
			children := agentChildren
			if IsServer(f.Node) {
				children = serverChildren
			}
			f.Child = children[random.IntN(len(children))]
			schedule = append(schedule, f)
		}
	}
	return schedule[:length]
}
