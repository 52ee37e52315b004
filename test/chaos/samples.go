package chaos

import (
	"errors"
	"fmt"
	"time"
)

// Sample is how one DNS query and one call of the API went in a pod.
type Sample struct {
	At       time.Time
	DNS, API error
	// Ready is what the pod's node said of itself afterwards. It is asked only after a failure.
	Ready bool
}

// Failed reports whether either did.
func (s Sample) Failed() bool { return s.DNS != nil || s.API != nil }

func (s Sample) String() string {
	return fmt.Sprint(s.At.Format(time.StampMilli), ": ", errors.Join(s.DNS, s.API))
}

// Samples are those of one pod, in order.
type Samples []Sample

// DNSFailures returns those in which DNS failed.
func (all Samples) DNSFailures() (failures Samples) {
	for _, s := range all {
		if s.DNS != nil {
			failures = append(failures, s)
		}
	}
	return failures
}

// ReadyWasTrue returns an error if the node went on saying ready while the pod went on failing. Once or twice proves
// nothing, since a fault may end between a call and the question, and the next begin.
func (all Samples) ReadyWasTrue() error {
	const proof = 3
	run := 0
	for i, s := range all {
		run++
		if !s.Failed() || !s.Ready {
			run = 0
		}
		if run == proof {
			return fmt.Errorf("said that it was ready after each of these: %v", all[i+1-proof:i+1])
		}
	}
	return nil
}
