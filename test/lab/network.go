package lab

import (
	"crypto/sha256"
	"fmt"
	"net"
	"net/netip"
	"os/exec"
	"strconv"
	"strings"
)

// onFabric runs ip in the fabric's network, while seeing the machine's PIDs.
func (l *Lab) onFabric(args ...string) error {
	line := append([]string{"--target", strconv.Itoa(l.fabric.init.Process.Pid), "--net", "ip"}, args...)
	if output, err := exec.Command("nsenter", line...).CombinedOutput(); err != nil {
		return fmt.Errorf("ip %s: %w: %s", strings.Join(args, " "), err, output)
	}
	return nil
}

func (l *Lab) ensureSwitch(lan string) {
	l.Helper()
	if l.onFabric("link", "show", "dev", lan) != nil {
		l.Must(l.onFabric("link", "add", "name", lan, "up", "type", "bridge", "mcast_snooping", "0"))
	}
}

// Plug gives the host an interface on a switch, which is made if need be. The address may be empty.
func (h *Host) Plug(iface, lan, address string) *Host {
	h.Helper()
	h.ensureSwitch(lan)
	h.ports++
	port := fmt.Sprint("port", h.ports)
	h.Must(h.onFabric("link", "add", port, "master", lan, "up", "type", "veth", "peer", "name", iface,
		"address", hardwareAddress(h.Name+iface).String(), "netns", strconv.Itoa(h.init.Process.Pid)))
	h.ifaces[iface] = port
	h.Run("ip", "link", "set", "dev", iface, "up")
	if address != "" {
		h.Renumber(iface, address, "")
	}
	return h
}

// hardwareAddress depends only on a name, so that an interface keeps it over a reboot, as a real one does.
func hardwareAddress(name string) net.HardwareAddr {
	digest := sha256.Sum256([]byte(name))
	return append([]byte{2}, digest[:5]...)
}

// Unplug takes an interface away.
func (h *Host) Unplug(iface string) {
	if h.fabric.init != nil {
		_ = h.onFabric("link", "del", h.ifaces[iface])
	}
	delete(h.ifaces, iface)
}

// Patch moves an interface's cable to another switch. With none, the interface keeps its carrier and reaches nothing.
func (h *Host) Patch(iface, lan string) {
	h.Helper()
	if lan == "" {
		h.Must(h.onFabric("link", "set", h.ifaces[iface], "nomaster"))
	} else {
		h.ensureSwitch(lan)
		h.Must(h.onFabric("link", "set", h.ifaces[iface], "master", lan))
	}
}

// Renumber replaces an interface's address, and its default route if a gateway is given.
func (h *Host) Renumber(iface, address, gateway string) {
	h.Helper()
	_, err := h.Feed(renumbering(iface, address, gateway), "ip", "-4", "-batch", "-")
	h.Must(err)
}

// renumbering returns a batch of commands for ip.
func renumbering(iface, address, gateway string) string {
	script := fmt.Sprintf("address flush dev %s\naddress add %s broadcast + dev %[1]s\n", iface, address)
	if gateway != "" {
		script += "route replace default via " + gateway + "\n"
	}
	return script
}

// Gateway returns the first address of the subnet that an address such as 10.1.0.7/24 is in.
func Gateway(address string) string {
	return netip.MustParsePrefix(address).Masked().Addr().Next().String()
}

// Router boots a host that routes between switches. Its interface on each is named for the switch.
func (l *Lab) Router(name string, addresses map[string]string) *Host {
	l.Helper()
	h := l.Host(name)
	for lan, address := range addresses {
		h.Plug(lan, lan, address)
	}
	h.Run("sh", "-c", "echo 1 >/proc/sys/net/ipv4/ip_forward")
	return h
}

// NAT is how a router hides everything else behind its address on one switch. It lets nothing new in from there, not
// even to itself: conntrack would remember such a packet, and so spoil a hole that is being punched.
type NAT struct {
	Outside string
	// RandomPorts gives each connection a port of its own. Otherwise ports are kept where they are free.
	RandomPorts bool
	// NoUDP lets none out.
	NoUDP bool
	// TCP and UDP are ports that are forwarded, each as the inner address:port.
	TCP, UDP []string
}

// NAT replaces a router's rules, and has it forget its connections, as a reboot would.
func (h *Host) NAT(n NAT) {
	h.Helper()
	var forwards, flags, filter string
	for protocol, targets := range map[string][]string{"tcp": n.TCP, "udp": n.UDP} {
		for _, target := range targets {
			forwards += fmt.Sprintf("iifname %q %s dport %d dnat to %s;", n.Outside, protocol, netip.MustParseAddrPort(target).Port(), target)
		}
	}
	if n.RandomPorts {
		flags = "fully-random"
	}
	if n.NoUDP {
		filter = "meta l4proto udp drop;"
	}
	_, err := h.Feed(fmt.Sprintf(`flush ruleset
table ip nat {
	chain pre { type nat hook prerouting priority dstnat; %[2]s }
	chain post { type nat hook postrouting priority srcnat; oifname %[1]q masquerade %[3]s; }
	chain through { type filter hook forward priority filter; %[4]s ct status dnat accept; iifname %[1]q ct state new drop; }
	chain in { type filter hook input priority filter; iifname %[1]q ct state new drop; }
}`, n.Outside, forwards, flags, filter), "nft", "-f", "-")
	h.Must(err)
	h.Run("conntrack", "--flush")
}
