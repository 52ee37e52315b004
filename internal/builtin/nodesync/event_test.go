package nodesync

import (
	"fmt"
	"testing"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAnOutageIsNotRecordedAsAMove(t *testing.T) {
	f := newFixture(t)
	f.api.Put(nodeOf("agent", f.agent))
	for _, address := range []string{"10.0.0.1", "192.0.0.42", "10.0.0.1", "10.0.0.2"} {
		f.publish(address)
		must(t, f.step(t.Context()))
	}
	events, err := f.Client.CoreV1().Events("default").List(t.Context(), meta.ListOptions{})
	must(t, err)
	got := map[string]string{}
	for _, e := range events.Items {
		got[e.Reason] += e.Type
	}
	if fmt.Sprint(got) != "map[Moved:Normal NetworkFound:Normal NetworkLost:Warning]" {
		t.Errorf("got %v", got)
	}
}
