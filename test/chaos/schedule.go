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
	// Leave moves an agent to the site, where it stays until it next moves.
	Leave Kind = "move-behind-nat"
	// ChangeBackend goes from VXLAN to WireGuard for every pair, or back.
	ChangeBackend Kind = "change-backend"
	// Slow fills a node's narrow uplink.
	Slow Kind = "slow-link"
	// Flush deletes all of a node's nftables rules.
	Flush Kind = "flush-firewall"
	// Upgrade gives the cluster the other of two builds, and moves a node meanwhile.
	Upgrade Kind = "upgrade"
)

// Site is the number of the LAN behind NAT. LANs 1 and 2 have a router between them.
const Site = 20

var kinds = []Kind{
	Move, Swap, MoveAll, Flap, KillChild, KillRove, Crash, Freeze, Partition, Deafen, Wipe, ColdStart, Revert, RevertAll, WipeFirst,
	Leave, ChangeBackend, Slow, Flush, Upgrade,
}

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
func (f Fault) OnlyMoves() bool {
	return slices.Contains([]Kind{Move, Swap, MoveAll, Flap, Leave}, f.Kind)
}

// Halts reports whether the fault switches a node's host off, or freezes it.
func (f Fault) Halts(node string) bool {
	switch f.Kind {
	case ColdStart:
		return true
	case RevertAll:
		return IsServer(node)
	case Crash, Freeze, Wipe, Revert, WipeFirst:
		return node == f.Node
	default:
		return false
	}
}

// DestroysDNS reports whether the fault kills a node's DNS server, or deletes the rules that lead to it.
func (f Fault) DestroysDNS(node string) bool {
	return node == f.Node && (f.Kind == Flush || f.Kind == KillChild && f.Child == "coredns")
}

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
	case Upgrade:
		return fmt.Sprint(f.Kind, " while ", f.Node, " moves to LAN ", f.LAN)
	case RevertAll, WipeFirst, ChangeBackend:
		return string(f.Kind)
	case Flap, Wipe, Leave, Flush:
		return fmt.Sprint(f.Kind, " ", f.Node)
	default:
		return fmt.Sprint(f.Kind, " ", f.Node, " for ", f.Lasts)
	}
}

// Draw returns a seed's schedule. Every kind comes once before any comes again.
func Draw(seed uint64, length int) (schedule []Fault) {
	random := rand.New(rand.NewPCG(seed, 0))
	atSite := map[string]bool{}
	for len(schedule) < length {
		for _, i := range random.Perm(len(kinds)) {
			f := draw(random, kinds[i], atSite)
			switch f.Kind {
			case Leave:
				atSite[f.Node] = true
			case Move, Upgrade:
				delete(atSite, f.Node)
			case MoveAll, ColdStart:
				clear(atSite)
			default:
			}
			schedule = append(schedule, f)
		}
	}
	return schedule[:length]
}

func draw(random *rand.Rand, kind Kind, atSite map[string]bool) Fault {
	nodes := slices.DeleteFunc(slices.Clone(Nodes), func(node string) bool { return !suits(kind, node, atSite[node]) })
	random.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	f := Fault{Kind: kind, Node: nodes[0], Other: nodes[len(nodes)-1], LAN: 1 + random.IntN(2), Lasts: time.Duration(1+random.IntN(8)) * time.Second}
	children := agentChildren
	if IsServer(f.Node) {
		children = serverChildren
	}
	f.Child = children[random.IntN(len(children))]
	return f
}

// suits reports whether a kind of fault can befall a node. Servers with embedded etcd do not belong behind NAT.
func suits(kind Kind, node string, atSite bool) bool {
	switch kind {
	case Revert: // an agent has no data to lose
		return IsServer(node)
	case WipeFirst:
		return node == Nodes[0]
	case Leave:
		return !IsServer(node)
	case Swap:
		return !atSite
	default:
		return true
	}
}
