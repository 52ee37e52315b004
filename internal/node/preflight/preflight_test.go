package preflight

import "testing"

func TestProxyMode(t *testing.T) {
	for release, want := range map[string]string{
		"4.19.0-27-amd64": "iptables", "5.4.0": "iptables", "5.12.9": "iptables", "5.13.0-rc1": "nftables", "6.1.0-rpi7": "nftables", "odd": "nftables",
	} {
		if got := proxyModeFor(release); got != want {
			t.Errorf("%s: got %s", release, got)
		}
	}
}
