// Package dns derives the configuration of cluster DNS from the host's resolv.conf. It only decides.
//
// CoreDNS runs on the host, so it can forward to a resolver on loopback, such as systemd-resolved's.
package dns

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"rove/internal/base/wellknown"
	"rove/internal/cluster"
)

// maxServers is how many a resolver uses.
const maxServers = 3

// Resolver is what a resolv.conf says.
type Resolver struct {
	Servers []netip.Addr
	Search  []string
	Options []string
}

var (
	word = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.:-]*$`)
	zone = regexp.MustCompile(`^[A-Za-z0-9_.-]*$`)
)

// Parse reads a resolv.conf, and like the C library passes over what it does not understand.
func Parse(text string) (r Resolver) {
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		if comment := strings.IndexAny(line, "#;"); comment >= 0 {
			line = line[:comment]
		}
		fields := strings.Fields(line)
		if len(fields) < 2 {
			continue
		}
		words := slices.DeleteFunc(slices.Clone(fields[1:]), func(w string) bool { return !word.MatchString(w) })
		switch fields[0] {
		case "nameserver":
			if addr, err := netip.ParseAddr(fields[1]); err == nil && zone.MatchString(addr.Zone()) && !addr.IsUnspecified() {
				r.Servers = append(r.Servers, addr.Unmap())
			}
		case "search", "domain":
			r.Search = words
		case "options":
			r.Options = append(r.Options, words...)
		}
	}
	return r
}

func (r Resolver) serversExcept(unfit func(netip.Addr) bool) []netip.Addr {
	servers := slices.DeleteFunc(slices.Clone(r.Servers), unfit)
	return servers[:min(len(servers), maxServers)]
}

// inReach returns the servers that a pod can ask. The host's loopback is not a pod's.
func (r Resolver) inReach(settings cluster.Settings) []netip.Addr {
	return r.serversExcept(func(a netip.Addr) bool {
		return !slices.Contains(settings.Families(), wellknown.FamilyOf(a)) || !a.IsGlobalUnicast() && (a.Is6() || !a.IsLinkLocalUnicast())
	})
}

// ForPods returns what pods get that ask for the node's DNS. If they can reach none of its servers, they go through
// rove's cluster DNS, which can.
func (r Resolver) ForPods(settings cluster.Settings) Resolver {
	r.Servers = r.inReach(settings)
	if len(r.Servers) == 0 {
		r.Servers = settings.DNS
	}
	return r
}

// Outside is ForPods where cluster DNS is not rove's. It is then itself such a pod, and must not be sent to itself.
// So this returns the first of the resolvers that has other servers in reach, or else one with no servers.
func Outside(settings cluster.Settings, resolvers ...Resolver) Resolver {
	for _, r := range resolvers {
		r.Servers = slices.DeleteFunc(slices.Clone(r.Servers), func(a netip.Addr) bool { return slices.Contains(settings.DNS, a) })
		r.Servers = r.inReach(settings)
		if len(r.Servers) > 0 {
			return r
		}
	}
	return Resolver{}
}

// Text writes a resolv.conf.
func (r Resolver) Text() string {
	var text strings.Builder
	for _, server := range r.Servers {
		fmt.Fprintln(&text, "nameserver", server)
	}
	if len(r.Search) > 0 {
		fmt.Fprintln(&text, "search", strings.Join(r.Search, " "))
	}
	if len(r.Options) > 0 {
		fmt.Fprintln(&text, "options", strings.Join(r.Options, " "))
	}
	return text.String()
}
