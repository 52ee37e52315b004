package mdns

import (
	"strings"
	"testing"
	"time"

	"rove/internal/cluster"
)

func FuzzRecord(f *testing.F) {
	f.Add("s1.example", "v1.2.3+a")
	f.Add("\x1b[2Js1", "v1\n")
	f.Fuzz(func(t *testing.T, name, version string) {
		n := Node{Cluster: "3f9a1c07d2e4", ClusterName: "rove", NamedAt: time.Unix(1e9, 0).UTC(), Name: name, Role: cluster.Server, Version: version, Port: 6443}
		got, valid := nodeOf(n.record())
		if strings.ContainsFunc(got.Name+got.Version, func(r rune) bool { return r <= ' ' || r > '~' }) {
			t.Fatalf("a terminal would be sent %q and %q", got.Name, got.Version)
		}
		if plain.MatchString(name) && plain.MatchString(version) && (got != n || !valid) {
			t.Fatalf("%+v arrives as %+v", n, got)
		}
	})
}
