package dns

import (
	"strings"
	"testing"

	"rove/internal/cluster"
)

func TestMetricsAreServedOnceWhoeverAsksForThem(t *testing.T) {
	for override, want := range map[string]string{"log": "127.0.0.1:1", "# prometheus": "127.0.0.1:1", "prometheus": "localhost:9153", "log\n prometheus :9253": ":9253"} {
		text := Corefile{Settings: cluster.Settings{}.WithDefaults(), Metrics: "127.0.0.1:1", Custom: map[string]string{"a.override": override}}.String()
		if got, _ := MetricsAddress(text); got != want || want != "127.0.0.1:1" && strings.Contains(text, "127.0.0.1:1") {
			t.Errorf("got %s from:\n%s", got, text)
		}
	}
}

func FuzzMetricsAddress(f *testing.F) {
	f.Add("log\nprometheus \":1\" # why")
	f.Fuzz(func(t *testing.T, text string) {
		if address, serves := MetricsAddress(text); strings.ContainsAny(address, " \n#") || serves && !strings.Contains(text, "prometheus") {
			t.Errorf("got %q", address)
		}
	})
}
