package version

import (
	"fmt"
	"testing"
)

func TestSkew(t *testing.T) {
	at := func(minor int) Build { return Build{Kubernetes: fmt.Sprintf("v1.%d.2", minor)} }
	// Whether 1.40 may follow each version, share a cluster with it as a server, and as an agent.
	for minor, want := range map[int]string{
		36: "false false false", 37: "false false true", 38: "false false true", 39: "true true true",
		40: "true true true", 41: "false true false", 42: "false false false",
	} {
		if got := fmt.Sprint(at(40).Follows(at(minor)) == nil, at(40).Serves(at(minor), true) == nil, at(40).Serves(at(minor), false) == nil); got != want {
			t.Errorf("1.%d: got %s, want %s", minor, got, want)
		}
	}
}

func TestReads(t *testing.T) {
	for writer, want := range map[string]bool{
		"v1.39.9": true, "v1.40.9": true, "v1.41.0": false, "v1.41.0-rc.1": false, "v1.41.0+rove1": false, "v1.100.0": false, "unknown": true, "": true,
	} {
		if err := (Build{Kubernetes: "v1.40.2"}).Reads(Build{Kubernetes: writer}); (err == nil) != want {
			t.Errorf("%q: got %v", writer, err)
		}
	}
}
