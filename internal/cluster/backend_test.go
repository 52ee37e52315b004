package cluster

import (
	"fmt"
	"strings"
	"testing"
)

func TestChangesOfBackend(t *testing.T) {
	encrypted := BackendChoice{WireGuard, 1}
	for _, row := range []struct {
		from Settings
		to   Backend
		want string
	}{
		{Settings{}, VXLAN, "{ 0} <nil>"},
		{Settings{}, WireGuard, "{wireguard-native 1} <nil>"},
		{Settings{Changed: encrypted}, WireGuard, "{wireguard-native 1} <nil>"},
		{Settings{Changed: encrypted}, VXLAN, "{vxlan 2} <nil>"},
		{Settings{}, NoBackend, "cannot change between rove's network and another CNI"},
		{Settings{Backend: NoBackend}, VXLAN, "cannot change between rove's network and another CNI"},
		{Settings{VPN: Tailscale}, WireGuard, "the VPN, which encrypts already"},
	} {
		next, err := row.from.WithBackend(row.to)
		if got := fmt.Sprint(next.Changed, err); !strings.Contains(got, row.want) || next.Backend != row.from.Backend {
			t.Errorf("%+v: got %s", row, got)
		}
		if allowed := row.from.Allows(Settings{Backend: row.to}); (allowed == nil) != (err == nil) {
			t.Errorf("%+v: a start gets %v", row, allowed)
		}
	}
}

func TestARestoreKeepsEncryptionOn(t *testing.T) {
	encrypted := BackendChoice{WireGuard, 1}
	for _, row := range []struct {
		snapshot, known BackendChoice
		stated, want    Backend
	}{
		{known: encrypted, want: WireGuard},
		{stated: WireGuard, want: WireGuard},
		{snapshot: encrypted, stated: VXLAN, want: WireGuard},
		{snapshot: encrypted, known: BackendChoice{VXLAN, 2}, want: VXLAN},
		{want: VXLAN},
	} {
		if got := (Settings{Changed: row.snapshot}).KeepingBackend(row.known, row.stated).WithDefaults().CurrentBackend(); got != row.want {
			t.Errorf("%+v: got %s", row, got)
		}
	}
}
