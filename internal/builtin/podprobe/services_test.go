package podprobe

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"rove/internal/cluster"
)

func without(addon cluster.Addon) cluster.Addons {
	return cluster.Addons{Off: map[cluster.Addon]bool{addon: true}}
}

func TestOnlyWhatRoveServesAndRoutesIsTried(t *testing.T) {
	realEndpoints := cluster.Addons{Off: map[cluster.Addon]bool{cluster.RealEndpoints: false}}
	dual := []netip.Prefix{netip.MustParsePrefix("fd00:42::/56"), netip.MustParsePrefix("10.42.0.0/16")}
	for _, row := range []struct {
		settings cluster.Settings
		addons   cluster.Addons
		want     string
	}{
		{want: "[10.43.0.10:53 192.0.0.42:6453 10.43.0.1:443 192.0.0.42:6444]"},
		{addons: without(cluster.CoreDNS), want: "[10.43.0.1:443 192.0.0.42:6444]"},
		{addons: realEndpoints, want: "[10.43.0.10:53 10.43.0.1:443]"},
		{addons: realEndpoints, settings: cluster.Settings{Backend: cluster.NoBackend}, want: "[]"},
		{addons: without(cluster.KubeProxy), want: "[192.0.0.42:6453 192.0.0.42:6444]"},
		{settings: cluster.Settings{Backend: cluster.NoBackend}, want: "[192.0.0.42:6453 192.0.0.42:6444]"},
		{
			settings: cluster.Settings{PodRanges: dual},
			want:     "[[fd00:43::a]:53 [fd72:6f76:6500::42]:6453 10.43.0.10:53 192.0.0.42:6453 [fd00:43::1]:443 [fd72:6f76:6500::42]:6444]",
		},
	} {
		var tried []netip.AddrPort
		for _, s := range services(row.settings.WithDefaults(), row.addons) {
			if s.virtual.IsValid() {
				tried = append(tried, s.virtual)
			}
			if s.endpoint.IsValid() {
				tried = append(tried, s.endpoint)
			}
		}
		if got := fmt.Sprint(tried); got != row.want {
			t.Errorf("got %s, want %s", got, row.want)
		}
	}
}

func TestTheBrokenPartOfTheWayIsNamed(t *testing.T) {
	virtual, endpoint := netip.MustParseAddrPort("10.43.0.10:53"), netip.MustParseAddrPort("192.0.0.42:6453")
	// A dialer gives its name as its error, and sends nothing.
	as := func(name string) dialer {
		return func(context.Context, string, string) (net.Conn, error) { return nil, errors.New(name) }
	}
	for open, want := range map[string]string{
		"pod>10.43.0.10":                 "<nil>",
		"pod>192.0.0.42 host>192.0.0.42": "Services do not work",
		"host>192.0.0.42":                "drops what comes from pods",
		"":                               "even to the host",
	} {
		answers := func(ctx context.Context, dial dialer, at netip.AddrPort) bool {
			_, who := dial(ctx, "", "")
			return strings.Contains(open, fmt.Sprint(who, ">", at.Addr()))
		}
		if err := (service{"DNS", virtual, endpoint, answers}).try(t.Context(), as("pod"), as("host"), time.Second); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("with %q open: got %v, want %s", open, err, want)
		}
	}
}

// serveDNS answers every question with one A record.
func serveDNS(t *testing.T, answer netip.Addr) netip.AddrPort {
	conn, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	go func() {
		const headerSize = 12
		query := make([]byte, 1500)
		for {
			_, from, err := conn.ReadFromUDPAddrPort(query)
			if err != nil {
				return
			}
			id, question := query[:2], query[headerSize:]
			question = question[:bytes.IndexByte(question, 0)+5] // the name, its type and its class
			oneAnswer := []byte{0x81, 0x80, 0, 1, 0, 1, 0, 0, 0, 0}
			record := []byte{0xc0, headerSize, 0, 1, 0, 1, 0, 0, 0, 5, 0, 4}
			_, _ = conn.WriteToUDPAddrPort(slices.Concat(id, oneAnswer, question, record, answer.AsSlice()), from)
		}
	}()
	return conn.LocalAddr().(*net.UDPAddr).AddrPort()
}

func TestDNSHasToKnowTheAPIsService(t *testing.T) {
	settings := cluster.Settings{}.WithDefaults()
	if !resolves(settings)(t.Context(), hostDial, serveDNS(t, settings.APIService())) {
		t.Error("the right answer failed")
	}
	if resolves(settings)(t.Context(), hostDial, serveDNS(t, netip.MustParseAddr("192.0.2.1"))) {
		t.Error("a server that answers with another address passed")
	}
}
