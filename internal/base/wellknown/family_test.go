package wellknown

import (
	"fmt"
	"net/netip"
	"testing"
)

func TestSubnet(t *testing.T) {
	for _, row := range []struct {
		all  string
		bits int
		n    uint32
		want string
	}{
		{"10.42.0.0/16", 24, 0, "10.42.0.0/24"},
		{"10.42.7.7/16", 24, 255, "10.42.255.0/24"},
		{"10.42.0.0/16", 24, 256, "10.43.0.0/24"},
		{"255.255.0.0/16", 24, 256, "invalid Prefix"},
		{"fd00:42::/56", 64, 17, "fd00:42:0:11::/64"},
	} {
		if got := Subnet(netip.MustParsePrefix(row.all), row.bits, row.n).String(); got != row.want {
			t.Errorf("%+v: got %s", row, got)
		}
	}
	if got := Nth(netip.MustParsePrefix("10.43.0.0/16"), 266).String(); got != "10.43.1.10" {
		t.Errorf("got %s", got)
	}
}

func TestFamilies(t *testing.T) {
	addrs := []netip.Addr{{}, netip.MustParseAddr("fd00::1"), netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("10.0.0.2")}
	ranges := []netip.Prefix{{}, Single(addrs[2])}
	for f, want := range map[Family]string{
		IPv4: "IPv4 ip 0.0.0.0/0 192.0.0.42 10.0.0.1 10.0.0.1/32\n",
		IPv6: "IPv6 ip6 ::/0 fd72:6f76:6500::42 fd00::1 invalid Prefix\n",
	} {
		if got := fmt.Sprintln(f, f.Nft(), f.Everything(), f.NodeLocal(), f.Pick(addrs), f.PickRange(ranges)); got != want {
			t.Errorf("got %s", got)
		}
	}
}
