package report

import (
	"strings"
	"testing"
)

func TestDatastoreSaysWhatItTolerates(t *testing.T) {
	etcd := func(members, tolerates int) Datastore {
		return Datastore{Kind: "etcd", Leader: "s1", Quorum: true, Tolerates: tolerates, Members: make([]EtcdMember, members)}
	}
	for want, status := range map[string]Datastore{
		"not highly available: 1 server":     etcd(1, 0),
		"one more failure would lose quorum": etcd(2, 0),
		"tolerates 1 failure":                etcd(3, 1),
		"tolerates 2 failures":               etcd(5, 2),
		"db:5432":                            {Location: "db:5432", Quorum: true},
		"db:5432, which does not answer":     {Location: "db:5432"},
	} {
		if got := status.String(); !strings.HasSuffix(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
