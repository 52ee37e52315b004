package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"rove/internal/base/observe"
	"rove/internal/node/adminapi"
	"rove/test/chaos"
	"rove/test/stage"
)

// watchPods has a pod use DNS and the API, on each node whose host stays up through a fault. The function that it
// returns stops them, judges what they saw, and sums that up.
func (s *storm) watchPods(f chaos.Fault) (judge func() string) {
	ctx, stop := context.WithCancel(context.Background())
	s.Cleanup(stop)
	var watchers sync.WaitGroup
	seen := make([]chaos.Samples, len(s.app.Nodes))
	for i, n := range s.app.Nodes {
		if f.Halts(n.Name) {
			continue
		}
		pod := s.app.URLs(n)[0]
		watchers.Go(func() {
			for more := true; more; more = observe.Sleep(ctx, 300*time.Millisecond) {
				seen[i] = append(seen[i], sample(n, pod))
			}
		})
	}
	return func() string {
		s.Helper()
		stop()
		watchers.Wait()
		samples, excused := 0, 0
		for i, n := range s.app.Nodes {
			failures := seen[i].DNSFailures()
			if len(failures) > 0 && !f.DestroysDNS(n.Name) {
				s.Fatalf("%s: DNS failed on %s: %v", f, n.Name, failures)
			}
			if err := seen[i].ReadyWasTrue(); err != nil {
				s.Fatalf("%s: %s %v", f, n.Name, err)
			}
			samples += len(seen[i])
			excused += len(failures)
		}
		return fmt.Sprintf("%d of %d DNS queries failed", excused, samples)
	}
}

// sample waits for less than the 5 s after which a resolver asks again, so one lost query is a failure.
func sample(n *stage.Node, pod string) chaos.Sample {
	s := chaos.Sample{At: time.Now()}
	_, s.DNS = n.FetchWithin(10*time.Second, pod+"/lookup?name=web.default.svc.cluster.local.&within=4s")
	_, s.API = n.FetchWithin(10*time.Second, pod+"/api?within=4s")
	if s.Failed() {
		// rove may be stopped, and then says nothing.
		output, _ := n.Try("rove", "status", "-o", "json")
		var status adminapi.Status
		s.Ready = json.Unmarshal([]byte(output), &status) == nil && status.Ready
	}
	return s
}
