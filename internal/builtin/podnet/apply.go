package podnet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/base/hostcmd"
	"rove/internal/base/wellknown"
	"rove/internal/host/nft"
)

// machine is the host, as the steps that bring it to a plan.
type machine interface {
	// prepare does what any pod network needs, rove's or another.
	prepare(context.Context, Plan) error
	// filter runs nft.
	filter(context.Context, nft.Table) error
	// connect changes the devices and routes that differ, and the CNI configuration.
	connect(p Plan, proxyMode string) error
}

// linux is this machine.
//
// Conntrack needs no care here: when an address goes, the kernel forgets what was masqueraded behind it.
type linux struct{}

func (linux) prepare(ctx context.Context, p Plan) error {
	families := p.Settings.Families()
	return errors.Join(AddNodeLocal(families), enableForwarding(ctx, families), fsutil.MakeDir(datadir.CNIPlugins, 0o755), fsutil.MakeDir(datadir.CNIConfig, 0o755))
}

func (linux) filter(ctx context.Context, table nft.Table) error { return table.Apply(ctx) }

func (linux) connect(p Plan, proxyMode string) error {
	// Left alone, VXLAN would take packets from anyone, and WireGuard from former members.
	for name, b := range backends {
		if device := b.traits(p.Settings).Device; device != "" && !slices.Contains(p.Backends, name) {
			if err := removeDevice(device); err != nil {
				return err
			}
		}
	}
	if err := p.applyBridge(); err != nil {
		return err
	}
	var devicesErr error
	for _, name := range p.Backends {
		devicesErr = errors.Join(devicesErr, backends[name].connect(p))
	}
	// Even without a device: the routes that the kernel gives the bridge could hide the host's LAN.
	routesErr := p.applyRoutes()
	if err := cmp.Or(devicesErr, routesErr); err != nil {
		return err
	}
	return p.writeCNIConfig(proxyMode)
}

// Remove undoes a Controller's work. Forwarding stays on: others may have come to rely on it.
func Remove(ctx context.Context) error {
	_, rulesErr := Plan{}.applyIPRules()
	errs := []error{rulesErr, fsutil.Remove(cniConfigFile), restoreConfigs(datadir.CNIConfig), removeDevices(), Plan{}.applyRoutes(), nft.Table{Name: Table}.Apply(ctx)}
	return errors.Join(errs...)
}

func enableForwarding(ctx context.Context, families []wellknown.Family) error {
	// Without this module, a reply from a pod on the same bridge would bypass the Service's translation.
	if _, err := os.Stat("/proc/sys/net/bridge"); errors.Is(err, fs.ErrNotExist) {
		if _, err := hostcmd.Run(ctx, "modprobe", "br_netfilter"); err != nil {
			return fmt.Errorf("the kernel's br_netfilter module is needed for Services: %w", err)
		}
	}
	// kube-proxy exits without this one. Where modprobe cannot load it, the first rule that needs it does.
	if !fsutil.Exists("/sys/module/nf_conntrack") {
		_, _ = hostcmd.Run(ctx, "modprobe", "nf_conntrack")
	}
	// Policy has to see pods' link-local traffic in any cluster.
	errs := []error{sysctl("bridge/bridge-nf-call-iptables", "1"), sysctl("bridge/bridge-nf-call-ip6tables", "1")}
	for _, family := range families {
		if family == wellknown.IPv4 {
			errs = append(errs, sysctl("ipv4/ip_forward", "1"))
		} else {
			errs = append(errs, forwardIPv6())
		}
	}
	return errors.Join(errs...)
}

// forwardIPv6 turns forwarding on. An interface at accept_ra=1 would then ignore its router, and the host would lose
// its address and its default route, so those go to 2 first.
func forwardIPv6() error {
	const forwarding = "ipv6/conf/all/forwarding"
	if readSysctl(forwarding) == "1" {
		return nil
	}
	ifaces, err := os.ReadDir("/proc/sys/net/ipv6/conf")
	if err != nil {
		return fmt.Errorf("the cluster has IPv6, and this kernel has not: %w", err)
	}
	for _, iface := range ifaces {
		if name := "ipv6/conf/" + iface.Name() + "/accept_ra"; readSysctl(name) == "1" {
			err = errors.Join(err, sysctl(name, "2"))
		}
	}
	if err != nil {
		return err
	}
	return sysctl(forwarding, "1")
}

func readSysctl(name string) string {
	value, _ := os.ReadFile("/proc/sys/net/" + name)
	return strings.TrimSpace(string(value))
}

func sysctl(name, value string) error {
	if readSysctl(name) == value {
		return nil
	}
	return os.WriteFile("/proc/sys/net/"+name, []byte(value), 0o644)
}
