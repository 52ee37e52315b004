package beacon

import (
	"net/netip"
	"reflect"
	"slices"
	"testing"

	"rove/internal/cluster/identity"
	"rove/internal/cluster/token"
)

var key = token.Key("the cluster's beacon key")

func TestLargestBeacon(t *testing.T) {
	far := netip.MustParseAddrPort("[fd00:1111:2222:3333:4444:5555:6666:7777]:65535")
	b := Beacon{From: identity.NewKey().ID(), Port: 65535, Reply: true, Servers: slices.Repeat([]netip.AddrPort{far}, MaxServers)}
	packet, _ := b.Seal(key)
	if got, err := Open(packet, key); err != nil || !reflect.DeepEqual(got, b) {
		t.Fatalf("got %+v, %v", got, err)
	}
	if _, err := Open(packet, token.Key("another cluster's")); err == nil {
		t.Error("another cluster takes it")
	}
	for i := range packet {
		changed := slices.Clone(packet)
		changed[i] ^= 1
		if _, err := Open(changed, key); err == nil {
			t.Fatalf("a change in byte %d passes", i)
		}
	}
}

func FuzzOpen(f *testing.F) {
	f.Add([]byte(`{"from": "a", "servers": ["10.0.0.1:1", "", "", "", "", "", ""]}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		if _, err := Open(body, key); err == nil {
			t.Fatal("it passes with no proof")
		}
		if b, _ := Open(append(key.Prove(purpose, body), body...), key); len(b.Servers) > MaxServers {
			t.Fatalf("it names %d servers", len(b.Servers))
		}
	})
}
