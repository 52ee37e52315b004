package netmon

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"rove/internal/base/wellknown"
	"rove/internal/host/nodeip"
)

func TestDescribe(t *testing.T) {
	for _, row := range []struct {
		prefix             string
		flags              int
		secondary, passing bool
	}{
		{"10.1.0.2/24", unix.IFA_F_PERMANENT, false, false},
		{"10.1.0.2/24", unix.IFA_F_SECONDARY, true, false},
		{"fd00::2/64", unix.IFA_F_TEMPORARY, false, true}, // the same bit
		{"fd00::2/64", unix.IFA_F_TENTATIVE, false, true},
		{"fd00::2/64", unix.IFA_F_DEPRECATED, true, false},
	} {
		prefix := netip.MustParsePrefix(row.prefix)
		got := describe(netlink.Addr{IPNet: IPNet(prefix), Flags: row.flags})
		if got.Prefix != prefix || got.Secondary != row.secondary || got.Passing != row.passing {
			t.Errorf("%+v: got %s, %v and %v", row, got.Prefix, got.Secondary, got.Passing)
		}
	}
}

// socket is a line of /proc/net/tcp and its like.
func socket(local, state string) string {
	at := netip.MustParseAddrPort(local)
	line := "   0: "
	for word := range slices.Chunk(at.Addr().AsSlice(), 4) {
		line += fmt.Sprintf("%08X", binary.NativeEndian.Uint32(word))
	}
	return line + fmt.Sprintf(":%04X 00000000:0000 %s 00000000:00000000\n", at.Port(), state)
}

func TestListeningIn(t *testing.T) {
	const listens, established, unconnected = "0A", "01", "07"
	table := "  sl  local_address rem_address   st tx_queue\n" +
		socket("0.0.0.0:22", listens) + socket("[::]:40000", listens) + socket("10.1.0.127:80", listens) + socket("10.1.0.2:81", established) +
		socket("127.0.0.1:82", listens) + socket("[::1]:83", listens) + socket("[::ffff:127.0.0.1]:84", listens) + socket("192.0.0.42:6444", listens) +
		socket("0.0.0.0:53", unconnected) + socket("0.0.0.0:40000", unconnected) + socket("0.0.0.0:51820", unconnected)
	if got := fmt.Sprint(listeningIn(table, "TCP", isOutward), listeningIn(table, "UDP", isOutward)); got != "[22/TCP 40000/TCP 80/TCP] [53/UDP 51820/UDP]" {
		t.Errorf("got %s", got)
	}
}

func TestMemoryKeepsTheLastFewAddresses(t *testing.T) {
	var m Memory
	move := func(hosts ...byte) string {
		for _, host := range hosts {
			m = m.movedTo(nodeip.Choice{Addr: netip.AddrFrom4([4]byte{10, 0, 0, host})})
		}
		var former []byte
		for _, addr := range m.Former {
			former = append(former, addr.As4()[3])
		}
		return fmt.Sprintf("%d", former)
	}
	for _, step := range []struct {
		hosts []byte
		want  string
	}{{[]byte{1, 1}, "[]"}, {[]byte{2, 3}, "[2 1]"}, {[]byte{1}, "[3 2]"}, {[]byte{4, 5, 6, 7, 8, 9, 10}, "[9 8 7 6 5 4 1 3]"}} {
		if got := move(step.hosts...); got != step.want {
			t.Errorf("after %d: got %s, want %s", step.hosts, got, step.want)
		}
	}
}

func TestSnapshotOf(t *testing.T) {
	link := func(index int, name string, flags uint32) netlink.Link {
		return &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: index, Name: name, RawFlags: flags}}
	}
	addr := func(index int, prefix string, scope int) netlink.Addr {
		return netlink.Addr{LinkIndex: index, IPNet: IPNet(netip.MustParsePrefix(prefix)), Scope: scope}
	}
	const up = unix.IFF_UP | unix.IFF_LOWER_UP
	s := snapshotOf(
		[]netlink.Link{link(1, "lo", up), link(2, "eth0", up), link(3, "unplugged", unix.IFF_UP), link(4, "veth1", up)},
		[]netlink.Addr{
			addr(1, "192.0.0.42/32", unix.RT_SCOPE_HOST), addr(2, "10.1.0.2/24", 0), addr(2, "fe80::2/64", unix.RT_SCOPE_LINK),
			addr(3, "10.2.0.2/24", 0), addr(4, "fe80::4/64", unix.RT_SCOPE_LINK),
		},
		[]netlink.Route{
			{Family: unix.AF_INET, LinkIndex: 3, Priority: 600, Gw: net.ParseIP("10.2.0.1")},
			{Family: unix.AF_INET, LinkIndex: 2, Dst: IPNet(netip.MustParsePrefix("10.1.0.0/24"))},
			{Family: unix.AF_INET, LinkIndex: 2, Priority: 100, Dst: IPNet(netip.MustParsePrefix("0.0.0.0/0")), Gw: net.ParseIP("10.1.0.1")},
			{Family: unix.AF_INET6, Priority: 1024, MultiPath: []*netlink.NexthopInfo{{LinkIndex: 2, Gw: net.ParseIP("fe80::1")}}},
		})
	if got := fmt.Sprint(s.Interfaces); got != "[{eth0 true 0 [10.1.0.2/24]} {unplugged false 0 [10.2.0.2/24]}]" {
		t.Errorf("got %s", got)
	}
	if got := fmt.Sprint(s.Defaults); got != "[{IPv4 eth0 10.1.0.1 invalid IP} {IPv4 unplugged 10.2.0.1 invalid IP} {IPv6 eth0 fe80::1 invalid IP}]" {
		t.Errorf("got %s", got)
	}
}

func TestFollowerRemembersAcrossStarts(t *testing.T) {
	path := filepath.Join(t.TempDir(), "address.json")
	for _, start := range []struct {
		// held are the addresses of eth0, eth1 and so on.
		held []string
		want string
	}{
		{[]string{"fd00::2/64", "10.2.0.2/24"}, "[10.2.0.2 fd00::2] after []"},
		{[]string{"10.1.0.2/24", "10.2.0.2/24"}, "[10.2.0.2] after []"},
		{nil, "[192.0.0.42] after []"},
		{[]string{"10.1.0.2/24"}, "[10.1.0.2] after [10.2.0.2]"},
	} {
		f := NewFollower(path, nodeip.Demand{Families: []wellknown.Family{wellknown.IPv4, wellknown.IPv6}})
		f.read = func() (s nodeip.Snapshot, _ error) {
			for i, prefix := range start.held {
				s.Interfaces = append(s.Interfaces, nodeip.Interface{Name: fmt.Sprint("eth", i), Up: true, Addrs: []nodeip.Addr{{Prefix: netip.MustParsePrefix(prefix)}}})
			}
			return s, nil
		}
		if err := f.step(t.Context()); err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(f.Address.Get().Chosen(), " after ", f.memory.Former); got != start.want {
			t.Errorf("%s: got %s, want %s", start.held, got, start.want)
		}
	}
}
