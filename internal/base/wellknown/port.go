package wellknown

import "fmt"

// Port is a port in one protocol, which is written as Kubernetes does.
type Port struct {
	Number   uint16 `json:"number"`
	Protocol string `json:"protocol"`
}

// Own returns the ports that rove takes calls from other machines on, with the API on this one.
func Own(api uint16) []Port {
	return []Port{{api, "TCP"}, {BeaconPort, "UDP"}, {VXLANPort, "UDP"}, {KubeletPort, "TCP"}, {ProxyHealthPort, "TCP"}}
}

// IsComponents reports whether a port is in the ranges where rove's and Kubernetes's components listen on loopback.
func IsComponents(port uint16) bool {
	return port >= BalancerPort && port <= 6459 || port >= KubeletHealthPort && port <= SchedulerPort
}

func (p Port) String() string { return fmt.Sprintf("%d/%s", p.Number, p.Protocol) }
