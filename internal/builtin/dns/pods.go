package dns

import (
	"fmt"
	"net/netip"
)

// Image is CoreDNS's official image, without its registry, at the version that rove has built in.
const Image = "coredns/coredns:1.14.7"

// The files in the folder that each node shares with CoreDNS's pods. Through them the pods follow a move.
const (
	SharedHosts   = "hosts"
	SharedForward = "forward.conf"
)

// Forward returns the line of a Corefile that sends outside names to the servers. With none, those names fail at once.
func (r Resolver) Forward() string {
	if len(r.Servers) == 0 {
		return "# The node has no DNS server that pods can reach.\n"
	}
	line := "forward ."
	for _, server := range r.Servers {
		line += " " + netip.AddrPortFrom(server, 53).String()
	}
	return line + "\n"
}

// PodCorefile returns the configuration of CoreDNS's pods.
func PodCorefile(domain string) string {
	return fmt.Sprintf(`.:53 {
    errors
    health
    ready
    reload 2s 1s
    loadbalance
    prometheus :9153
    hosts /etc/node/%[2]s {
        ttl 5
        reload 1s
        fallthrough
    }
    kubernetes %[1]s in-addr.arpa ip6.arpa {
        pods insecure
        fallthrough in-addr.arpa ip6.arpa
    }
    cache 30 {
        disable success %[1]s
        disable denial %[1]s
        servfail 0
    }
    import /etc/custom/*.override
    import /etc/node/*.conf
}
import /etc/custom/*.server
`, domain, SharedHosts)
}
