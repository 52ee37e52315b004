package apihooks

import (
	"net/http"
	"sync"
	"time"
)

// OnDemand is a handler that takes up memory only while it is in use.
type OnDemand struct {
	Build func() http.Handler
	// Keep is how long what was built outlasts the last request.
	Keep time.Duration

	mu     sync.Mutex
	built  http.Handler
	expiry *time.Timer
}

func (d *OnDemand) ServeHTTP(w http.ResponseWriter, r *http.Request) { d.handler().ServeHTTP(w, r) }

func (d *OnDemand) handler() http.Handler {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.built == nil {
		d.built = d.Build()
	}
	if d.expiry != nil {
		d.expiry.Stop()
	}
	d.expiry = time.AfterFunc(d.Keep, d.drop)
	return d.built
}

func (d *OnDemand) drop() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.built = nil
}
