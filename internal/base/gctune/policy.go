// Package gctune fits Go's runtime to how busy a process is.
//
// The runtime's defaults suit a busy program, and a node's programs idle for most of their lives. Then the
// collector's headroom is a fifth of their memory, and waking a second thread is a quarter of their processor time.
package gctune

import "time"

const (
	// window is how many readings, a second apart, show that a process is quiet. Most periodic work repeats within it.
	window = 10

	// perRate is the GOGC for each MiB allocated in a second. The collector's work is the one over the other, so
	// this holds it to a fixed share of a core.
	perRate = 100
	// least and most bound GOGC.
	least, most = 20, 200
	// usual is Go's default. A start keeps to it, since what that leaves behind is scattered over all the heap that
	// it was allowed. So does a large heap, whose peak matters more than its speed.
	usual     = 100
	largeHeap = 256 << 20

	// busy is the processor time in one second from which a process has every core.
	busy = 100 * time.Millisecond
)

// reading is what a process has used since it started.
type reading struct {
	allocated uint64
	cpu       time.Duration
	// live is the size of the heap that is in use.
	live uint64
}

// setting is how the runtime is to run.
type setting struct {
	gcPercent int
	oneCore   bool
	// release gives free memory and the program's pages back now. The runtime would wait for its next collection, which may be minutes away.
	release bool
}

// policy decides. The zero value is that of a process that is starting.
type policy struct {
	recent []reading
	// calm counts the seconds since the last busy one.
	calm int
	// released is whether memory was given back since the last burst of allocation.
	released bool
}

func (p *policy) next(now reading) setting {
	if p.calm++; len(p.recent) > 0 && now.cpu-p.recent[len(p.recent)-1].cpu >= busy {
		p.calm = 0
	}
	p.recent = append(p.recent[max(0, len(p.recent)-window):], now)
	if len(p.recent) <= window {
		return setting{gcPercent: usual}
	}
	allocated := now.allocated - p.recent[0].allocated
	s := setting{gcPercent: int(min(most, max(least, perRate*allocated/window>>20))), oneCore: p.calm > 2}
	if now.live > largeHeap {
		s.gcPercent = min(s.gcPercent, usual)
	}
	if s.gcPercent >= usual {
		p.released = false
	} else if !p.released && s.gcPercent <= usual/2 {
		p.released, s.release = true, true
	}
	return s
}
