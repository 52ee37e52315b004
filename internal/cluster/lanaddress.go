package cluster

import (
	"errors"
	"net/netip"
	"strings"
)

// LANAddress is an address, or a host part such as .200 or ::200, which stands for one in whichever subnet the LAN has.
type LANAddress struct {
	addr netip.Addr
	// given is how many of the last bytes count.
	given int
}

var ipv6HostParts = netip.MustParsePrefix("::/64")

// ParseLANAddress reads either form.
func ParseLANAddress(text string) (LANAddress, error) {
	bad := errors.New("write an address like 192.168.1.200, or a host part like .200 or ::200")
	if octets := strings.Count(text, "."); strings.HasPrefix(text, ".") && octets <= 3 {
		addr, err := netip.ParseAddr("0" + strings.Repeat(".0", 3-octets) + text)
		if err != nil || addr.IsUnspecified() {
			return LANAddress{}, bad
		}
		return LANAddress{addr, octets}, nil
	}
	addr, err := netip.ParseAddr(text)
	switch {
	case err != nil, addr.Zone() != "", addr.Is4In6(), !addr.IsGlobalUnicast():
		return LANAddress{}, bad
	case ipv6HostParts.Contains(addr):
		return LANAddress{addr, 8}, nil
	}
	return LANAddress{addr, addr.BitLen() / 8}, nil
}

// Follows reports whether a is a host part.
func (a LANAddress) Follows() bool { return a.given < a.addr.BitLen()/8 }

// Fixed returns the address, unless a is a host part.
func (a LANAddress) Fixed() (_ netip.Addr, is bool) { return a.addr, !a.Follows() }

// In returns what a stands for in a subnet, and whether a host there could have that.
func (a LANAddress) In(subnet netip.Prefix) (_ netip.Addr, fits bool) {
	if a.addr.Is4() != subnet.Addr().Is4() || !subnet.IsValid() {
		return netip.Addr{}, false
	}
	whole, own := subnet.Masked().Addr().AsSlice(), a.addr.AsSlice()
	copy(whole[len(whole)-a.given:], own[len(own)-a.given:])
	addr, _ := netip.AddrFromSlice(whole)
	return addr, IsHostIn(addr, subnet)
}

// IsHostIn reports whether addr is in the subnet, and is neither its first address nor its last.
func IsHostIn(addr netip.Addr, subnet netip.Prefix) bool {
	return subnet.Contains(addr.Prev()) && subnet.Contains(addr.Next())
}

// Among returns what a stands for on a node with these subnets, of which the first in each family is the main one.
func (a LANAddress) Among(subnets []netip.Prefix) (_ netip.Addr, fits bool) {
	for _, subnet := range subnets {
		addr, fits := a.In(subnet)
		if fits || addr.IsValid() && a.Follows() {
			return addr, fits
		}
	}
	return netip.Addr{}, false
}

func (a LANAddress) String() string {
	if !a.addr.Is4() || !a.Follows() {
		return a.addr.String()
	}
	return "." + strings.Join(strings.Split(a.addr.String(), ".")[4-a.given:], ".")
}

// MarshalText implements encoding.TextMarshaler.
func (a LANAddress) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (a *LANAddress) UnmarshalText(text []byte) (err error) {
	*a, err = ParseLANAddress(string(text))
	return err
}

// LANRange is a run of addresses, or of host parts.
type LANRange struct {
	First LANAddress `json:"first"`
	Last  LANAddress `json:"last"`
}

// ParseLANRange reads FIRST-LAST, a range in CIDR form, or one address.
func ParseLANRange(text string) (LANRange, error) {
	first, last, isRun := strings.Cut(text, "-")
	if cidr, err := netip.ParsePrefix(text); err == nil {
		first, last = cidr.Masked().Addr().String(), lastOf(cidr).String()
	} else if !isRun {
		last = first
	}
	from, firstErr := ParseLANAddress(strings.TrimSpace(first))
	to, lastErr := ParseLANAddress(strings.TrimSpace(last))
	if firstErr != nil || lastErr != nil || from.given != to.given || from.addr.Is4() != to.addr.Is4() || to.addr.Less(from.addr) {
		return LANRange{}, errors.New("write a range like 192.168.1.240-192.168.1.250 or 192.168.1.240/28, or host parts like .240-.250")
	}
	return LANRange{from, to}, nil
}

func lastOf(cidr netip.Prefix) netip.Addr {
	bytes := cidr.Addr().AsSlice()
	for bit := cidr.Bits(); bit < cidr.Addr().BitLen(); bit++ {
		bytes[bit/8] |= 0x80 >> (bit % 8)
	}
	last, _ := netip.AddrFromSlice(bytes)
	return last
}

// maxRange is how much of a range is used. An IPv6 one may be vast.
const maxRange = 1024

// Each returns the range's members.
func (r LANRange) Each() (all []LANAddress) {
	for a := r.First; a.addr.IsValid() && !r.Last.addr.Less(a.addr) && len(all) < maxRange; a.addr = a.addr.Next() {
		all = append(all, a)
	}
	return all
}

func (r LANRange) String() string { return r.First.String() + "-" + r.Last.String() }
