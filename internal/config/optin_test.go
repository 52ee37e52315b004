package config

import (
	"fmt"
	"strings"
	"testing"

	"rove/internal/cluster"
)

func TestOptInAddons(t *testing.T) {
	for text, want := range map[string]string{
		"":                                       "false false <nil>",
		"traefik-chart: true":                    "true false <nil>",
		"real-endpoints: true":                   "false true <nil>",
		"real-endpoints: false":                  "false false <nil>",
		"traefik-chart: false\ndisable: traefik": "false false <nil>",
		"traefik-chart: true\ndisable: traefik":  "drop one or the other",
		"traefik-chart: true\ndisable-helm-controller: true": "drop one or the other",
	} {
		resolved, err := Resolve(Sources{Role: cluster.Server, File: file(t, text)})
		addons := resolved.Cluster.Addons
		if got := fmt.Sprint(addons.On(cluster.TraefikChart), addons.On(cluster.RealEndpoints), err); !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}
