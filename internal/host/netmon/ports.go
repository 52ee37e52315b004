package netmon

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"

	"rove/internal/base/wellknown"
)

// passing reports whether a UDP socket is likely a client's, which looks the same as a server's. Tailscale's and
// WireGuard's usual ports lie among those that Linux picks for clients.
func passing(number uint16) bool { return number >= 32768 && number != 41641 && number != 51820 }

// Listening returns at most limit ports on which the host's own programs take calls from other machines.
func Listening(limit int) []wellknown.Port {
	ports := listening(isOutward)
	return ports[:min(len(ports), limit)]
}

func isOutward(addr netip.Addr) bool {
	return !addr.IsLoopback() && !addr.IsMulticast() && !wellknown.IsNodeLocal(addr)
}

// ListeningOnLoopback returns the ports on which the host's own programs take calls to 127.0.0.1.
func ListeningOnLoopback() []wellknown.Port {
	return listening(func(addr netip.Addr) bool { return addr == wellknown.Loopback || addr.IsUnspecified() })
}

func listening(counts func(netip.Addr) bool) (ports []wellknown.Port) {
	for _, table := range []string{"tcp", "tcp6", "udp", "udp6"} {
		text, _ := os.ReadFile("/proc/net/" + table)
		ports = append(ports, listeningIn(string(text), strings.ToUpper(table[:3]), counts)...)
	}
	slices.SortFunc(ports, func(a, b wellknown.Port) int {
		return cmp.Or(cmp.Compare(a.Number, b.Number), cmp.Compare(a.Protocol, b.Protocol))
	})
	return slices.Compact(ports)
}

func listeningIn(table, protocol string, counts func(netip.Addr) bool) (ports []wellknown.Port) {
	for line := range strings.Lines(table) {
		fields := strings.Fields(line)
		if len(fields) < 4 || fields[3] != map[string]string{"TCP": "0A", "UDP": "07"}[protocol] {
			continue
		}
		var raw []byte
		var number uint16
		if _, err := fmt.Sscanf(fields[1], "%X:%X", &raw, &number); err != nil || len(raw)%4 != 0 {
			continue
		}
		for word := range slices.Chunk(raw, 4) { // each is printed as a number of this machine's
			binary.NativeEndian.PutUint32(word, binary.BigEndian.Uint32(word))
		}
		if counts(Addr(raw)) && (protocol == "TCP" || !passing(number)) {
			ports = append(ports, wellknown.Port{Number: number, Protocol: protocol})
		}
	}
	return ports
}
