// Package wellknown names the addresses, ports and devices that are the same on every node.
package wellknown

import "net/netip"

// Ports that no setting changes.
const (
	BeaconPort        = 6443 // UDP
	EtcdPeerPort      = 6445 // on loopback addresses only
	MetricsPort       = 6446 // rove's own, on loopback unless a setting says otherwise
	MetricsServerPort = 6447 // on loopback only
	DNSTrialPort      = 6454 // for trying a Corefile out
	DNSMetricsPort    = 6455 // on loopback only
	DNSPort           = 6453 // on NodeLocal only; port 53 may belong to the host's own resolver
	VXLANPort         = 8472 // UDP
	KubeletPort       = 10250

	// BalancerPort is fixed on the node-local address, where it is the endpoint of the kubernetes Service.
	BalancerPort = 6444

	KubeletHealthPort = 10248
	ProxyHealthPort   = 10256
	ControllersPort   = 10257
	SchedulerPort     = 10259
)

// DefaultAPIPort carries the API, joins and links unless https-listen-port says otherwise.
const DefaultAPIPort = 6443

// DefaultWireGuardPort is UDP, and holds unless wireguard-port says otherwise.
const DefaultWireGuardPort = 6444

// WireGuardMTU is the same on every path, so a change of path changes nothing for pods. With WireGuard's, a relay's and
// IPv6's headers it makes 1420 bytes, which mobile networks and clouds carry.
const WireGuardMTU = 1320

// Devices that rove makes.
const (
	Bridge    = "rove0"
	VXLAN     = "rove.vxlan"
	WireGuard = "rove.wg"
)

var (
	// Loopback is 127.0.0.1.
	Loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

	// NodeLocal means "this node" on every node. Kubernetes takes no loopback or link-local address
	// as an endpoint, so it comes from 192.0.0.0/24, which no LAN or VPN hands out.
	NodeLocal = netip.AddrFrom4([4]byte{192, 0, 0, 42})

	// NodeLocal6 is the same for IPv6. Its prefix spells "rove".
	NodeLocal6 = netip.MustParseAddr("fd72:6f76:6500::42")
)

// Local is a port on the loopback address.
func Local(port uint16) netip.AddrPort { return netip.AddrPortFrom(Loopback, port) }
