package apihooks

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// HostsFlag names a file that stands in for /etc/hosts in the API server's process. It will proxy to a node only
// if the node's name resolves, and not to loopback, although it then calls through the tunnel.
const HostsFlag = "rove-hosts-file"

const hostsFile = "/etc/hosts"

// WriteHosts writes the host's own entries, with the nodes' in place of any for their names.
func WriteHosts(path string, nodes map[string][]netip.Addr) error {
	var text strings.Builder
	own, _ := os.ReadFile(hostsFile)
	for line := range strings.Lines(string(own)) {
		fmt.Fprintln(&text, strings.Join(slices.DeleteFunc(strings.Fields(line), func(name string) bool { return nodes[strings.ToLower(name)] != nil }), " "))
	}
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		for _, addr := range nodes[name] {
			fmt.Fprintln(&text, addr, name)
		}
	}
	if old, _ := os.ReadFile(path); string(old) == text.String() {
		return nil
	}
	return os.WriteFile(path, []byte(text.String()), 0o600) // in place, since a mount holds on to the inode
}

// MountHosts puts the file in place, if this process was given mounts of its own.
func (h *Hooks) MountHosts() error {
	own, ownErr := os.Readlink("/proc/self/ns/mnt")
	parents, parentsErr := os.Readlink(fmt.Sprintf("/proc/%d/ns/mnt", os.Getppid()))
	if h.hosts == "" || errors.Join(ownErr, parentsErr) != nil || own == parents {
		return nil //nolint:nilerr // the host's own names then serve
	}
	// Unmounts still arrive from the host, so no volume is held here, and nothing goes back.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return err
	}
	return unix.Mount(h.hosts, hostsFile, "", unix.MS_BIND, "")
}
