package preflight

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/config"
)

// kubeletSysctls are what the kubelet sets, or with protect-kernel-defaults insists on.
var kubeletSysctls = map[string]string{
	"vm.overcommit_memory": "1", "vm.panic_on_oom": "0", "kernel.panic": "10", "kernel.panic_on_oops": "1",
	"kernel.keys.root_maxkeys": "1000000", "kernel.keys.root_maxbytes": "25000000",
}

// checkSysctls looks under root, which is /proc/sys.
func checkSysctls(root string) error {
	var wanted []string
	for _, name := range slices.Sorted(maps.Keys(kubeletSysctls)) {
		text, _ := os.ReadFile(filepath.Join(root, strings.ReplaceAll(name, ".", "/")))
		if strings.TrimSpace(string(text)) != kubeletSysctls[name] {
			wanted = append(wanted, name+"="+kubeletSysctls[name])
		}
	}
	if wanted == nil {
		return nil
	}
	return fault.Errorf("profile cis needs the kernel settings %s", strings.Join(wanted, ", ")).
		Remedy("put each on a line of /etc/sysctl.d/60-rove-cis.conf, and run sysctl --system")
}

// checkSELinux looks at the file system that the kernel has only while SELinux is on.
func checkSELinux(c config.Config, selinuxFS string) error {
	if c.SELinux && c.Runtime.Socket == "" && fsutil.Exists(filepath.Join(selinuxFS, "enforce")) {
		return fault.Usagef("selinux: SELinux is on here, and rove has no policy for it").
			Remedy("leave the setting out, or run a containerd that has one at container-runtime-endpoint")
	}
	return nil
}
