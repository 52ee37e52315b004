// Package observe holds state that changes, and runs the loops that follow it.
//
// A notification only wakes. Whoever is woken reads the state afresh, so none can be missed or be
// out of order.
package observe

import (
	"reflect"
	"sync"
	"time"
)

// A Source wakes its subscribers when it changes.
type Source interface {
	Subscribe(wake chan<- struct{}) (cancel func())
}

// Signal is a Source with no state of its own. The zero value is ready for use.
type Signal struct {
	mu          sync.Mutex
	subscribers map[chan<- struct{}]struct{}
	// resting is set for a while after NotifyAtMost has notified, and owed if that was called meanwhile.
	resting, owed bool
}

// Subscribe implements Source. wake needs a buffer of one.
func (s *Signal) Subscribe(wake chan<- struct{}) (cancel func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.subscribers == nil {
		s.subscribers = map[chan<- struct{}]struct{}{}
	}
	s.subscribers[wake] = struct{}{}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.subscribers, wake)
	}
}

// Notify wakes every subscriber, and never blocks.
func (s *Signal) Notify() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.wakeAll()
}

// NotifyAtMost is Notify, but at most once in each period. The first change is told at once, and the last is never lost.
func (s *Signal) NotifyAtMost(period time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.owed = true
	if !s.resting {
		s.pay(period)
	}
}

func (s *Signal) pay(period time.Duration) {
	if s.owed {
		s.wakeAll()
	}
	s.resting, s.owed = s.owed && period > 0, false
	if s.resting {
		time.AfterFunc(period, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.pay(period)
		})
	}
}

func (s *Signal) wakeAll() {
	for wake := range s.subscribers {
		select {
		case wake <- struct{}{}:
		default:
		}
	}
}

// Value is a Source that holds a T, which nobody may modify in place. The zero value is ready for use.
type Value[T any] struct {
	changed Signal
	mu      sync.RWMutex
	v       T
}

// Get returns the current value.
func (v *Value[T]) Get() T {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.v
}

// Set stores next and, if it differs from the current value, wakes the subscribers.
func (v *Value[T]) Set(next T) {
	v.mu.Lock()
	same := reflect.DeepEqual(v.v, next)
	v.v = next
	v.mu.Unlock()
	if !same {
		v.changed.Notify()
	}
}

// Subscribe implements Source.
func (v *Value[T]) Subscribe(wake chan<- struct{}) (cancel func()) { return v.changed.Subscribe(wake) }

// Wake returns one channel that all the sources wake.
func Wake(sources ...Source) (wake <-chan struct{}, cancel func()) {
	ch := make(chan struct{}, 1)
	return ch, subscribe(ch, sources)
}

func subscribe(wake chan<- struct{}, sources []Source) (cancel func()) {
	cancels := make([]func(), len(sources))
	for i, s := range sources {
		cancels[i] = s.Subscribe(wake)
	}
	return func() {
		for _, cancel := range cancels {
			cancel()
		}
	}
}
