package helmchart

import (
	"encoding/json"
	"fmt"
	"testing"
)

func TestAssignments(t *testing.T) {
	var set map[string]json.RawMessage
	if err := json.Unmarshal([]byte(`{"a": 1, "b": "true", "c": "012", "d": "x,y=z", "e": "{p,q}", "f": false}`), &set); err != nil {
		t.Fatal(err)
	}
	const want = `[{a=1 false} {b=true false} {c=012 true} {d=x\,y=z true} {e={p,q} true} {f=false false}]`
	if got := fmt.Sprint(assignments(set)); got != want {
		t.Errorf("got %s", got)
	}
}
