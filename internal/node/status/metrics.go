package status

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"rove/internal/base/health"
	"rove/internal/builtin/podnet"
)

// Sample is a node at one moment.
type Sample struct {
	// Linked has an entry for each peer that this node should have a link with.
	Linked map[string]bool
	// Paths are by peer too.
	Paths      map[string]podnet.Path
	Moves      uint64
	Conditions []health.Condition
	// Expiry is by certificate.
	Expiry map[string]time.Time
	// Snapshot is when the newest on this server was taken, if there is one.
	Snapshot time.Time
}

var (
	linkUp      = prometheus.NewDesc("rove_link_up", "Whether there is a link with the peer.", []string{"peer"}, nil)
	podPath     = prometheus.NewDesc("rove_path", "How pods' traffic goes to the peer, and why not directly.", []string{"peer", "backend", "kind", "relay", "obstacle"}, nil)
	roundTrip   = prometheus.NewDesc("rove_path_round_trip_seconds", "The last round trip of that path.", []string{"peer"}, nil)
	moves       = prometheus.NewDesc("rove_moves_total", "Changes of this node's address since rove started.", nil, nil)
	condition   = prometheus.NewDesc("rove_condition", "A condition that rove status shows.", []string{"code", "subject"}, nil)
	expiry      = prometheus.NewDesc("rove_certificate_expiry_seconds", "Time until the certificate expires.", []string{"name"}, nil)
	snapshotAge = prometheus.NewDesc("rove_snapshot_age_seconds", "Age of the newest snapshot on this server.", nil, nil)
)

// Handler serves a fresh sample for each request.
func Handler(sample func() Sample) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
			if metric, err := prometheus.NewConstMetric(desc, prometheus.GaugeValue, value, labels...); err == nil {
				out <- metric
			}
		}
		s := sample()
		out <- prometheus.MustNewConstMetric(moves, prometheus.CounterValue, float64(s.Moves))
		for peer, linked := range s.Linked {
			gauge(linkUp, map[bool]float64{true: 1}[linked], peer)
		}
		for peer, path := range s.Paths {
			gauge(podPath, 1, peer, string(path.Backend), string(path.Kind), path.Relay, string(path.Obstacle))
			if path.RoundTrip > 0 {
				gauge(roundTrip, path.RoundTrip, peer)
			}
		}
		for _, c := range s.Conditions {
			gauge(condition, 1, string(c.Code), c.Subject)
		}
		for name, at := range s.Expiry {
			gauge(expiry, time.Until(at).Seconds(), name)
		}
		if !s.Snapshot.IsZero() {
			gauge(snapshotAge, time.Since(s.Snapshot).Seconds())
		}
	}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}
