package mesh

import (
	"encoding/json"
	"testing"

	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/mesh/addrbook"
)

func TestRollsAsPeersHearThem(t *testing.T) {
	a, b := page("a", cluster.Agent, "10.0.0.1"), page("b", cluster.Agent, "10.0.0.2")
	members := []addrbook.Peer{{Page: a}, {Page: b}}
	for name, row := range map[string]struct {
		roll *Roll
		sent string
		a, b bool
	}{
		"not called yet": {nil, `{}`, false, false},
		"one is absent":  {rollOf(members, map[identity.ID]bool{a.ID(): true}), `{"roll":{"absent":["` + string(b.ID()) + `"]}}`, true, false},
		"all are there":  {rollOf(members, map[identity.ID]bool{a.ID(): true, b.ID(): true}), `{"roll":{}}`, true, true},
	} {
		sent, err := json.Marshal(News{Roll: row.roll})
		if err != nil || string(sent) != row.sent {
			t.Errorf("%s: sent %s, %v", name, sent, err)
		}
		var heard News
		if err := json.Unmarshal(sent, &heard); err != nil || heard.Roll.answered(a.ID()) != row.a || heard.Roll.answered(b.ID()) != row.b {
			t.Errorf("%s: heard %+v, %v", name, heard.Roll, err)
		}
	}
}
