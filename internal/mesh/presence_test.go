package mesh

import (
	"encoding/json"
	"slices"
	"testing"

	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/mesh/addrbook"
)

func TestAnOlderServersPresenceIsInAnyOrder(t *testing.T) {
	var heard News
	if err := json.Unmarshal([]byte(`{"roll":{"absent":["c","a","b"]}}`), &heard); err != nil {
		t.Fatal(err)
	}
	if slices.ContainsFunc([]identity.ID{"a", "b", "c"}, heard.Presence.answered) || !heard.Presence.answered("d") {
		t.Errorf("heard %v", heard.Presence.Absent)
	}
}

func TestPresenceAsPeersHearIt(t *testing.T) {
	a, b := entry("a", cluster.Agent, "10.0.0.1"), entry("b", cluster.Agent, "10.0.0.2")
	members := []addrbook.Peer{{Entry: a}, {Entry: b}}
	for name, row := range map[string]struct {
		presence *Presence
		sent     string
		a, b     bool
	}{
		"not called yet": {nil, `{}`, false, false},
		"one is absent":  {presenceOf(members, map[identity.ID]bool{a.ID(): true}), `{"roll":{"absent":["` + string(b.ID()) + `"]}}`, true, false},
		"all are there":  {presenceOf(members, map[identity.ID]bool{a.ID(): true, b.ID(): true}), `{"roll":{}}`, true, true},
	} {
		sent, err := json.Marshal(News{Presence: row.presence})
		if err != nil || string(sent) != row.sent {
			t.Errorf("%s: sent %s, %v", name, sent, err)
		}
		var heard News
		if err := json.Unmarshal(sent, &heard); err != nil || heard.Presence.answered(a.ID()) != row.a || heard.Presence.answered(b.ID()) != row.b {
			t.Errorf("%s: heard %+v, %v", name, heard.Presence, err)
		}
	}
}
