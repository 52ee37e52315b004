package preflight

import (
	"context"

	"golang.org/x/sys/unix"

	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/base/hostcmd"
	"rove/internal/builtin/podnet"
	"rove/internal/kube/component"
)

// module is a part of the kernel that pods need.
type module struct {
	name, purpose string
	// sign exists once the module is loaded, or if it is built in.
	sign string
}

// modulesFor leaves out, in a container, the modules that the kernel loads on demand: it finds them where modprobe there does not.
func modulesFor(backend podnet.Traits, host component.Host) []module {
	modules := []module{{"br_netfilter", "Services", "/proc/sys/net/bridge"}}
	if !host.OwnsKernel {
		return modules
	}
	modules = append(modules, module{"nf_conntrack", "Services", "/sys/module/nf_conntrack"})
	if backend.Module != "" {
		modules = append(modules, module{backend.Module, "pods on other nodes", "/sys/module/" + backend.Module})
	}
	if host.ProxyMode == "ipvs" {
		modules = append(modules, module{"ip_vs", "Services with proxy-mode ipvs", "/proc/net/ip_vs"})
	}
	return modules
}

func (m module) check() error {
	if fsutil.Exists(m.sign) {
		return nil
	}
	if _, err := hostcmd.Run(context.Background(), "modprobe", "--dry-run", m.name); err != nil {
		return fault.Errorf("the kernel has no %s module, which %s need", m.name, m.purpose).
			Remedy("install its modules (linux-modules-extra on Ubuntu for a Raspberry Pi), reboot if it was just upgraded, or in a container, load that on the host")
	}
	return nil
}

// ownsKernel reports whether this process may change what the whole machine shares. Only the initial network namespace
// has the first of these files.
func ownsKernel() bool {
	return unix.Access("/proc/sys/net/core/netdev_max_backlog", unix.W_OK) == nil && unix.Access("/sys/module", unix.W_OK) == nil
}
