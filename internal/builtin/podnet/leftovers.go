package podnet

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"

	"rove/internal/base/datadir"
	"rove/internal/base/wellknown"
	"rove/internal/cluster"
	"rove/internal/host/netmon"
)

// ClearLeftovers takes what another Kubernetes has left out of the pod network's way, and tells warn of each thing.
// No other kubelet may be running.
func ClearLeftovers(settings cluster.Settings, warn func(format string, args ...any)) error {
	if settings.Backend == cluster.NoBackend {
		return nil
	}
	for _, path := range rivalConfigs(datadir.CNIConfig) {
		aside, err := setAside(path)
		if err != nil {
			return fmt.Errorf("set another network's configuration aside: %w", err)
		}
		warn("%s would replace rove's pod network, so it is now %s; rove uninstall puts it back", path, filepath.Base(aside))
	}
	links, err := netlink.LinkList()
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
		return err
	}
	for _, link := range links {
		if !isLeftover(link) || !inTheWay(link, settings) {
			continue
		}
		if err := netlink.LinkDel(link); err != nil {
			return fmt.Errorf("delete the leftover device %s: %w", link.Attrs().Name, err)
		}
		warn("Deleted the device %s, which k3s or flannel left in the way of rove's pod network", link.Attrs().Name)
	}
	return nil
}

// PortHolder returns the device that holds VXLAN's port, if any, and whether ClearLeftovers would delete it.
func PortHolder() (name string, leftover bool) {
	links, _ := netlink.LinkList()
	for _, link := range links {
		if holdsPort(link) {
			name, leftover = link.Attrs().Name, isLeftover(link)
			if !leftover {
				break
			}
		}
	}
	return name, leftover
}

func holdsPort(link netlink.Link) bool {
	vxlan, ok := link.(*netlink.Vxlan)
	return ok && vxlan.Port == wellknown.VXLANPort
}

func inTheWay(link netlink.Link, settings cluster.Settings) bool {
	addrs, _ := netlink.AddrList(link, netlink.FAMILY_ALL)
	inRange := func(a netlink.Addr) bool {
		return slices.ContainsFunc(settings.PodRanges, netmon.Prefix(a.IPNet).Overlaps)
	}
	return slices.ContainsFunc(addrs, inRange) || TraitsOf(settings.CurrentBackend(), settings).Port == wellknown.VXLANPort && holdsPort(link)
}

// isLeftover reports whether a device is one of flannel's, which makes them again as it starts, and that does not run.
func isLeftover(link netlink.Link) bool {
	name := link.Attrs().Name
	return (name == "cni0" || strings.HasPrefix(name, "flannel")) && !flannelRuns()
}

func flannelRuns() bool {
	paths, _ := filepath.Glob("/proc/[0-9]*/comm")
	return slices.ContainsFunc(paths, func(path string) bool {
		name, _ := os.ReadFile(path)
		return strings.HasPrefix(string(name), "flanneld")
	})
}
