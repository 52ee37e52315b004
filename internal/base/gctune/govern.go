package gctune

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"syscall"
	"time"
)

// Govern adjusts this process from now on, unless one of Go's own variables says what someone wants.
//
// While it idles, its timers may be late by slack. What it starts meanwhile inherits that for good.
func Govern(slack time.Duration) {
	if os.Getenv("GOGC")+os.Getenv("GOMEMLIMIT")+os.Getenv("GOMAXPROCS") != "" {
		return
	}
	go func() {
		var p policy
		for last := (setting{}); ; time.Sleep(time.Second) {
			next := p.next(read())
			next.apply(last, slack)
			last = next
		}
	}()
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
		unmapProgram()
	}
}
