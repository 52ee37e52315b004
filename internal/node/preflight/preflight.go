// Package preflight finds what would keep a node from running, before anything on the machine is changed.
package preflight

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/cluster"
	"rove/internal/config"
	"rove/internal/host/nodeip"
	"rove/internal/host/tailscale"
	"rove/internal/kube/component"
)

// Check returns every fault of the machine at once.
func Check(c config.Config, network nodeip.Snapshot) error {
	if c.RunsPods() && os.Geteuid() != 0 {
		remedy := "run it with sudo"
		if c.IsServer() {
			remedy += ", or run a control plane alone with --disable-agent, --data-dir and --write-kubeconfig"
		}
		return fault.Errorf("rove needs root to run pods").Remedy("%s", remedy)
	}
	// A running rove holds the ports too, and that is the thing to say.
	if err := c.DataDir.Check(); err != nil {
		return err
	}
	if fsutil.Exists(c.DataDir.Record()) || fsutil.Exists(c.DataDir.Membership()) {
		c.OnMove = "" // a member starts without it, and reports that it fails
	}
	faults := []error{checkPorts(c), CheckFiles(c)}
	for _, t := range c.Demand(cluster.Settings{}).Trackers() {
		if err := t.Pin.Contradiction(network); err != nil {
			faults = append(faults, fault.Usagef("%w", err).Remedy("keep one of the two"))
		}
	}
	if c.VPNAuth.IsSet() {
		faults = append(faults, tailscale.Installed())
	}
	if c.IsServer() {
		faults = append(faults, checkWritable(c.Kubeconfig))
	}
	return errors.Join(append(faults, CheckKernel(c)...)...)
}

// CheckKernel returns a result for each thing that pods need of the machine.
func CheckKernel(c config.Config) []error {
	if !c.RunsPods() {
		return nil
	}
	faults := []error{checkCgroups(), needs("nft", "nftables"), checkHostsFile("/etc/hosts")}
	if c.Hardening.CIS {
		faults = append(faults, checkSysctls("/proc/sys"))
	}
	host := Inspect(c)
	if host.UsesIPTables() {
		faults = append(faults, needs("iptables", "iptables"))
	}
	if host.ProxyMode == "ipvs" {
		faults = append(faults, needs("ipset", "ipset"))
	}
	for _, m := range modulesFor(backendOf(c), host) {
		faults = append(faults, m.check())
	}
	return faults
}

// checkHostsFile is for containerd, which starts no pod without a copy of it.
func checkHostsFile(path string) error {
	if !fsutil.Exists(path) {
		return fault.Errorf("there is no %s, and no pod starts without it", path).Remedy("run: echo 127.0.0.1 localhost >%s", path)
	}
	return nil
}

// Overlaps returns a message, by setting, for each of the cluster's ranges that a network of the host's overlaps.
func Overlaps(settings cluster.Settings, network nodeip.Snapshot) map[string]string {
	messages := map[string]string{}
	for setting, ranges := range map[string][]netip.Prefix{"cluster-cidr": settings.PodRanges, "service-cidr": settings.ServiceRanges} {
		for _, r := range ranges {
			// Another CNI's devices may go by any name.
			if lan, ok := network.Overlap(r); ok && (settings.Backend != cluster.NoBackend || lan.Bits() <= r.Bits()) {
				messages[setting] = fmt.Sprintf("%s %s overlaps this host's network %s", setting, r, lan)
			}
		}
	}
	return messages
}

// CheckNewCluster returns why no cluster should be founded here with these settings.
func CheckNewCluster(c config.Config, network nodeip.Snapshot) error {
	settings := c.NewCluster()
	if pinned := c.Demand(settings).Ranges; len(pinned) > 0 && !settings.Primary().PickRange(pinned).IsValid() && len(settings.PodRanges) == 1 {
		return fault.Usagef("node-ip has no %s address, and the cluster would have no other family", settings.Primary()).
			Remedy("give cluster-cidr and service-cidr in node-ip's family, such as fd00:42::/56 and fd00:43::/112")
	}
	if err := settings.Validate(); err != nil {
		return fault.Usagef("%w", err)
	}
	var faults []error
	for setting, message := range Overlaps(settings, network) {
		faults = append(faults, fault.Usagef("%s", message).Remedy("choose a free range with --%s; it cannot change once the cluster exists", setting))
	}
	return errors.Join(faults...)
}

// Inspect returns what the machine can do, but for its snapshotter.
func Inspect(c config.Config) component.Host {
	host := component.Host{Systemd: fsutil.Exists("/run/systemd/system"), OwnsKernel: ownsKernel(), ProxyMode: c.ProxyMode()}
	if driver := c.CgroupDriver(); driver != "" {
		host.Systemd = host.Systemd && driver == "systemd"
	}
	if c.Runtime.Socket == "" {
		host.Runtimes = findRuntimes()
	}
	var capabilities [2]unix.CapUserData
	if unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &capabilities[0]) == nil {
		host.Confined = capabilities[0].Effective&(1<<unix.CAP_SYS_RESOURCE) == 0
	}
	if host.ProxyMode == "" {
		var name unix.Utsname
		_ = unix.Uname(&name)
		host.ProxyMode = proxyModeFor(unix.ByteSliceToString(name.Release[:]))
	}
	return host
}

// proxyModeFor returns nftables, unless the kernel is too old for kube-proxy's use of it.
func proxyModeFor(release string) string {
	var major, minor int
	if _, err := fmt.Sscanf(release, "%d.%d", &major, &minor); err == nil && slices.Compare([]int{major, minor}, []int{5, 13}) < 0 {
		return "iptables"
	}
	return "nftables"
}

func needs(program, pack string) error {
	if _, err := exec.LookPath(program); err != nil {
		return fault.Errorf("the command %s is not on the PATH", program).Remedy("install the package %s", pack)
	}
	return nil
}

func checkCgroups() error {
	const root = "/sys/fs/cgroup"
	unified, _ := os.ReadFile(root + "/cgroup.controllers")
	missing := slices.DeleteFunc([]string{"cpu", "memory", "pids"}, func(controller string) bool {
		return slices.Contains(strings.Fields(string(unified)), controller) || fsutil.Exists(filepath.Join(root, controller, "cgroup.procs"))
	})
	if len(missing) > 0 {
		return fault.Errorf("%s lacks the cgroup controllers %s", root, strings.Join(missing, ", ")).
			Remedy("mount cgroups (v1 or v2) there; on a Raspberry Pi, add cgroup_enable=memory to cmdline.txt and reboot")
	}
	return nil
}

func checkWritable(path string) error {
	dir := filepath.Dir(path)
	for !fsutil.Exists(dir) {
		dir = filepath.Dir(dir)
	}
	if err := unix.Access(dir, unix.W_OK); err != nil {
		return fault.Errorf("cannot write the admin kubeconfig, %s: %w", path, err).Remedy("run as root, or give a writable --write-kubeconfig")
	}
	return nil
}
