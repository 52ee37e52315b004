package console

import (
	"strings"
	"testing"
	"time"

	"rove/internal/base/health"
)

func TestShow(t *testing.T) {
	condition := func(code health.Code, subject, message string) health.Condition {
		return health.Condition{Code: code, Subject: subject, Message: message}
	}
	type conditions = []health.Condition
	refused, timedOut := condition(health.API, "", "refused"), condition(health.API, "", "timed out")
	noQuorum := condition(health.Datastore, "", "no quorum")
	crashed := condition(health.ComponentFailed, "etcd", "it exited")
	crashed.Remedy = "make room"

	var out strings.Builder
	c := New(&out)
	for _, step := range []struct {
		second   int64
		standing conditions
		want     string
	}{
		{0, conditions{refused}, ""},
		{4, nil, ""}, // it passed before it was worth a line
		{10, conditions{refused}, ""},
		{15, conditions{refused}, " ! refused\n"},
		{34, conditions{timedOut}, ""},
		{35, conditions{timedOut}, " ! timed out\n"},
		{60, conditions{timedOut}, ""},
		{61, conditions{timedOut, noQuorum}, ""}, // hidden behind its cause, and not resolved
		{66, conditions{timedOut, noQuorum}, " ! no quorum\n"},
		{67, conditions{timedOut}, " ✓ Resolved: datastore\n"},
		{68, nil, " ✓ Resolved: api\n"},
		{69, conditions{crashed}, " ! it exited\n   → make room\n"},
		{70, nil, " ✓ Resolved: component-failed etcd\n"},
	} {
		out.Reset()
		c.Show(time.Unix(step.second, 0), step.standing)
		if out.String() != step.want {
			t.Errorf("second %d: got %q, want %q", step.second, out.String(), step.want)
		}
	}
}
