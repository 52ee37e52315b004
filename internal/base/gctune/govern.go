package gctune

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"syscall"
	"time"

	"rove/internal/base/observe"
)

// Govern adjusts this process from now on, unless one of Go's own variables says what someone wants.
//
// While it idles, its timers may be late by slack. What it starts meanwhile inherits that, unless that calls Govern too.
func Govern(slack time.Duration) {
	if os.Getenv("GOGC")+os.Getenv("GOMEMLIMIT")+os.Getenv("GOMAXPROCS") != "" {
		return
	}
	setSlack(usualSlack)
	go func() {
		var p policy
		var last setting
		collected := make(chan struct{}, 1)
		afterEachCollection(collected)
		for {
			now := read()
			next := p.next(now)
			next.apply(last, slack)
			last = next
			pause(collected, func() bool { return last.oneCore && read().cpu-now.cpu >= busy })
		}
	}()
}

// pause lasts until a whole second, when a node's loops wake too. A burst of work ends it at its first collections.
func pause(collected <-chan struct{}, bursts func() bool) {
	over := time.After(observe.InStep(time.Second))
	for {
		select {
		case <-over:
			return
		case <-collected:
			if bursts() {
				return
			}
		}
	}
}

func afterEachCollection(tell chan<- struct{}) {
	runtime.AddCleanup(new(*int), func(tell chan<- struct{}) {
		select {
		case tell <- struct{}{}:
		default:
		}
		afterEachCollection(tell)
	}, tell)
}

func read() reading {
	heap := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
	metrics.Read(heap)
	var used syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &used) // which cannot fail
	return reading{allocated: heap[0].Value.Uint64(), cpu: time.Duration(used.Utime.Nano() + used.Stime.Nano()), live: heap[1].Value.Uint64()}
}

// apply changes only what differs, since each change stops the world.
func (s setting) apply(last setting, slack time.Duration) {
	if s.gcPercent != last.gcPercent {
		debug.SetGCPercent(s.gcPercent)
	}
	if s.oneCore && !last.oneCore {
		runtime.GOMAXPROCS(1)
	} else if last.oneCore && !s.oneCore {
		runtime.SetDefaultGOMAXPROCS()
	}
	if slack > 0 && s.oneCore != last.oneCore {
		if !s.oneCore {
			slack = usualSlack
		}
		setSlack(slack)
	}
	if s.release {
		debug.FreeOSMemory()
		UnmapProgram()
	}
}
