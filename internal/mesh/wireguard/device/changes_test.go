package device

import (
	"fmt"
	"net"
	"net/netip"
	"testing"
	"time"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"
)

var (
	now      = time.Unix(1e9, 0)
	private  = wgtypes.Key{1: 1}
	endpoint = netip.MustParseAddrPort("10.1.0.2:6444")
	// These are above and below any public key.
	higher, lower = wgtypes.Key{0xff, 0xff, 0xff}, wgtypes.Key{}
)

func ranges(texts ...string) (all []netip.Prefix) {
	for _, text := range texts {
		all = append(all, netip.MustParsePrefix(text))
	}
	return all
}

func (c change) String() string {
	text := fmt.Sprint(len(c.removals), " removed")
	for _, p := range c.Peers {
		text += fmt.Sprint("; ", p.Endpoint, " ", len(p.AllowedIPs), " ranges")
		if p.PersistentKeepaliveInterval != nil {
			text += ", shakes hands"
		}
	}
	return text
}

func TestChanges(t *testing.T) {
	pods := ranges("10.42.1.0/24")
	shaken := wgtypes.Peer{PublicKey: higher, Endpoint: net.UDPAddrFromAddrPort(endpoint), LastHandshakeTime: now, AllowedIPs: Peer{Carries: pods}.config(nil).AllowedIPs}
	roamed := shaken
	roamed.Endpoint = &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 1}
	up := func(key wgtypes.Key, ago time.Duration) []Peer {
		return []Peer{{Key: key, Carries: pods, Endpoint: endpoint, Since: now.Add(-ago)}}
	}
	for _, row := range []struct {
		name string
		want []Peer
		have []wgtypes.Peer
		memo memo
		says string
	}{
		{"no path yet", []Peer{{Key: higher, Carries: pods, Endpoint: endpoint}}, nil, memo{}, "0 removed; <nil> 1 ranges"},
		{"the lower key goes first", up(higher, 0), nil, memo{}, "1 removed; 10.1.0.2:6444 1 ranges, shakes hands"},
		{"and then waits", up(higher, 0), nil, memo{reset: now}, "0 removed; 10.1.0.2:6444 1 ranges"},
		{"the higher key waits", up(lower, 0), nil, memo{}, "0 removed; 10.1.0.2:6444 1 ranges"},
		{"and then goes", up(lower, time.Second), nil, memo{}, "1 removed; 10.1.0.2:6444 1 ranges, shakes hands"},
		{"all is well", up(higher, 0), []wgtypes.Peer{shaken}, memo{aimed: now}, "0 removed"},
		{"a path that has come back keeps its session", up(higher, 0), []wgtypes.Peer{shaken}, memo{}, "0 removed; 10.1.0.2:6444 0 ranges"},
		{"WireGuard has roamed", up(higher, 0), []wgtypes.Peer{roamed}, memo{aimed: now}, "0 removed; 10.1.0.2:6444 0 ranges"},
		{"a member has gone", nil, []wgtypes.Peer{shaken}, memo{}, "1 removed"},
	} {
		have := &wgtypes.Device{PrivateKey: private, ListenPort: 6444, Peers: row.have}
		c := changeTo(Config{private, 6444, row.want}, have, memos{higher: row.memo}, now)
		if c.String() != row.says || c.PrivateKey != nil || c.ListenPort != nil {
			t.Errorf("%s: got %s", row.name, c)
		}
	}
}

func TestClaimsGoToThePeerThatAnswers(t *testing.T) {
	got := ""
	for _, p := range settle([]Peer{
		{Key: wgtypes.Key{1}, Carries: ranges("10.42.1.0/24", "10.1.0.2/32", "10.1.0.9/32")},                  // off
		{Key: wgtypes.Key{2}, Carries: ranges("10.42.2.0/24", "10.1.0.2/32", "10.1.0.9/32"), Since: now},      // elsewhere
		{Key: wgtypes.Key{3}, Carries: ranges("10.42.0.0/24")},                                                // with another's key
		{Key: wgtypes.Key{3}, Carries: ranges("10.42.3.0/24", "10.1.0.2/32"), Since: now, Endpoint: endpoint}, // there
	}) {
		got += fmt.Sprint(p.Key[0], p.Carries)
	}
	if got != "2 [10.42.2.0/24 10.1.0.9/32]3 [10.42.3.0/24 10.1.0.2/32]1 [10.42.1.0/24]" {
		t.Errorf("got %s", got)
	}
}
