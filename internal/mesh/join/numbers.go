package join

import (
	"math/rand/v2"
	"sync"
	"time"

	"rove/internal/cluster"
)

// Numbers gives new members consecutive numbers. The zero value is ready for use.
//
// A number that was given twice would let one node's removal bar another, and any stored counter can be put back with its
// disk. So none is stored: each process starts a run of its own, at random among 2⁶².
type Numbers struct {
	mu     sync.Mutex
	next   cluster.Number
	unused []cluster.Number
	last   time.Time
}

// clockJump is how far the date may stray from the time that a process has run, between two joins. More means that the
// machine was suspended, and perhaps resumed twice from one image of its memory.
const clockJump = 30 * time.Second

// Take returns a number that no member has had.
func (n *Numbers) Take() cluster.Number {
	n.mu.Lock()
	defer n.mu.Unlock()
	now := time.Now()
	strayed := now.Round(0).Sub(n.last) - now.Sub(n.last)
	n.last = now
	if n.next == 0 || strayed.Abs() > clockJump {
		n.next = 1<<62 + rand.N[cluster.Number](1<<62)
		n.unused = nil
	}
	if len(n.unused) > 0 {
		reused := n.unused[0]
		n.unused = n.unused[1:]
		return reused
	}
	n.next++
	return n.next
}

// Return takes back a number that certainly went to nobody. It would otherwise part two ranges of removals for ever.
func (n *Numbers) Return(number cluster.Number) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.unused = append(n.unused, number)
}
