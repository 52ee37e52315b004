package enrol

import (
	"testing"
	"time"

	"rove/internal/cluster"
)

func TestWhoGetsAContestedName(t *testing.T) {
	for name, row := range map[string]struct {
		change func(*claim)
		want   ruling
	}{
		"the holder is long gone":         {func(*claim) {}, freeName},
		"it has only just gone":           {func(c *claim) { c.silence = silent - time.Millisecond }, awaitSilence},
		"it answers":                      {func(c *claim) { c.answers = true }, keepName},
		"another server has a link to it": {func(c *claim) { c.seen = true }, awaitSilence},
		"this server is cut off":          {func(c *claim) { c.witnesses = 1 }, awaitSilence},
		"this server is with a minority":  {func(c *claim) { c.servers = 5 }, awaitSilence},
		"the only other was a learner":    {func(c *claim) { c.servers = 2; c.witnesses = 1 }, freeName},
		"the newcomer is an agent":        {func(c *claim) { c.role = cluster.Agent }, keepName},
		"the holder is an agent":          {func(c *claim) { c.holder.Role = cluster.Agent }, keepName},
		"it is being removed":             {func(c *claim) { c.holder.Leaving = true }, awaitRemoval},
	} {
		c := claim{holder: cluster.Entry{Member: cluster.Member{Role: cluster.Server}}, role: cluster.Server, servers: 3, sighting: sighting{witnesses: 2}, silence: silent}
		row.change(&c)
		if got := c.rule(); got != row.want {
			t.Errorf("%s: got %d, want %d", name, got, row.want)
		}
	}
}

func TestSilenceCountsOnlyWhatWasWatched(t *testing.T) {
	var cs contests
	at := func(second int) time.Time { return time.Unix(int64(1000+second), 0) }
	for _, step := range []struct {
		second  int
		missing bool
		want    float64
	}{
		{0, true, 0}, {4, true, 4}, {8, true, 8},
		{9, false, 0}, {13, true, 0}, {15, true, 2}, // it was back, and may have been until just now
		{21, true, 0}, {22, true, 1}, // nobody was looking
	} {
		if got := cs.silence("holder", "newcomer", step.missing, at(step.second)); got.Seconds() != step.want {
			t.Errorf("%+v: got %s", step, got)
		}
	}
	if got := cs.silence("holder", "another", true, at(23)); got != 0 {
		t.Errorf("another newcomer starts at %s", got)
	}
	cs.silence("holder", "newcomer", false, at(60))
	if len(cs.watches) > 0 {
		t.Errorf("%d are remembered", len(cs.watches))
	}
}
