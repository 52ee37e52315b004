package cluster

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"reflect"
	"testing"
	"time"
)

func TestLANAddressAmong(t *testing.T) {
	var subnets []netip.Prefix
	for _, text := range []string{"192.168.1.128/25", "10.2.0.0/16", "fd01:2::/64"} {
		subnets = append(subnets, netip.MustParsePrefix(text))
	}
	for text, want := range map[string]string{
		".200": "192.168.1.200", ".1.200": "192.168.1.200", "10.2.3.4": "10.2.3.4", "::200": "fd01:2::200", "fd01:2::7": "fd01:2::7",
		// A host part is for the main subnet only, and no host has a subnet's first or last address.
		".100": "", ".255": "", ".128": "", "10.3.0.1": "", "fd01:3::7": "",
	} {
		a, err := ParseLANAddress(text)
		if err != nil || a.String() != text {
			t.Fatalf("%s was read as %s: %v", text, a, err)
		}
		if got, fits := a.Among(subnets); fits != (want != "") || fits && got.String() != want {
			t.Errorf("%s is %s (%v), want %q", text, got, fits, want)
		}
	}
}

func TestBadLANAddresses(t *testing.T) {
	for _, text := range []string{"", ".", ".0", ".256", ".1.2.3.4", "200", "0.2", "127.0.0.1", "224.0.0.1", "::", "::1", "fe80::1%eth0", "::ffff:10.0.0.1", "10.0.0.1/24"} {
		if a, err := ParseLANAddress(text); err == nil {
			t.Errorf("%q was read as %s", text, a)
		}
	}
	for _, text := range []string{".250-.240", ".240-10.0.0.250", "10.0.0.1-fd00::1", "10.0.0.1-", "10.0.0.1-9", "0.0.0.0/0"} {
		if r, err := ParseLANRange(text); err == nil {
			t.Errorf("%q was read as %s", text, r)
		}
	}
}

func TestLANRangeEach(t *testing.T) {
	for text, want := range map[string]string{
		".240 - .242": "[.240 .241 .242]", "10.0.0.9/31": "[10.0.0.8 10.0.0.9]", "10.0.0.7": "[10.0.0.7]", ".0.255-.1.0": "[.0.255 .1.0]",
	} {
		if r, err := ParseLANRange(text); err != nil || fmt.Sprint(r.Each()) != want {
			t.Errorf("%s has %v, want %s: %v", text, r.Each(), want, err)
		}
	}
	if vast, _ := ParseLANRange("fd00::/64"); len(vast.Each()) != maxRange {
		t.Errorf("a /64 has %d members", len(vast.Each()))
	}
}

func FuzzParseLANRange(f *testing.F) {
	for _, seed := range []string{".240-.250", "10.0.0.0/28", "::200-::2ff", "fd00::1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		r, err := ParseLANRange(text)
		if err != nil {
			return
		}
		var stored LANRange
		encoded, _ := json.Marshal(r)
		if err := json.Unmarshal(encoded, &stored); err != nil || stored != r || len(r.Each()) == 0 {
			t.Fatalf("%q is stored as %s, which reads as %v: %v", text, encoded, stored, err)
		}
	})
}

func TestFrontendWith(t *testing.T) {
	created, later := time.Unix(1e9, 0).UTC(), time.Unix(2e9, 0).UTC()
	floating, _ := ParseLANAddress(".200")
	stated := Frontend{FloatingIPs: []LANAddress{floating}}
	first := stated.ForNewCluster(created)
	if first.Exposure.Scope != AllAddresses || first.ClusterName() != "rove" || !first.FloatsServices() {
		t.Errorf("a new cluster has %+v", first)
	}
	for _, same := range []Frontend{{}, stated, {Name: "rove"}} {
		if next := first.With(same, later); !reflect.DeepEqual(next, first) || first.Differences(same) != nil {
			t.Errorf("stating %+v makes it %+v", same, next)
		}
	}
	change := Frontend{Name: "shed", FloatingIPs: []LANAddress{}}
	if next := first.With(change, later); next.FloatingIPs != nil || next.NamedAt != later || next.Revision != first.Revision+1 {
		t.Errorf("after a change it is %+v", next)
	}
	const want = "[cluster-name is shed here, but rove in the cluster floating-ip is none here, but .200 in the cluster]"
	if got := fmt.Sprint(first.Differences(change)); got != want {
		t.Errorf("got %s", got)
	}
	if released := (Frontend{}).With(stated, later); released.FloatsServices() || released.Exposure.Admits(netip.MustParseAddr("10.0.0.9"), nil) {
		t.Errorf("a released cluster exposes more than it did: %+v", released)
	}
	if (Frontend{}).With(Frontend{}, later).IsNamed() || !(Frontend{}).With(Frontend{Name: DefaultName}, later).IsNamed() {
		t.Error("a released cluster has to answer for names once it is given one, and not before")
	}
	if copied := first.ForCopy(); copied.FloatingIPs != nil || copied.FloatsServices() || copied.IsNamed() {
		t.Errorf("a rehearsal would take from the live cluster: %+v", copied)
	}
}
