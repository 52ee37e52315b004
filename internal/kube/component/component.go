// Package component says how each upstream program is to be run: its arguments, its environment and its
// configuration files. It only decides.
package component

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"rove/internal/base/datadir"
	"rove/internal/base/programs"
	"rove/internal/cluster"
	"rove/internal/config"
	"rove/internal/config/dsn"
)

// Remedy says what to do if a program that keeps state of its own fails on that.
func Remedy(program string, dir datadir.Dir) string {
	const full = "if the disk is full, make room; if it finds its files in "
	return map[string]string{
		programs.Etcd:       full + dir.Etcd() + " damaged, run rove snapshot restore, or with other servers left, rove reset --identity and join again",
		programs.Kine:       full + dir.Server("db") + " or its database damaged, run rove snapshot restore",
		programs.Containerd: full + ContainerdRoot(dir) + " damaged, delete that folder and reboot: images are imported or pulled again",
		programs.Kubelet:    full + datadir.Kubelet + " damaged, delete the one that it names",
	}[program]
}

// Node is what the components of one node are derived from.
type Node struct {
	config.Config
	Member   cluster.Member
	Settings cluster.Settings
	Store    dsn.Endpoint
	Host     Host
}

// Host is what the machine can do.
type Host struct {
	// Systemd is whether that drives cgroups.
	Systemd bool
	// Confined is a host, often a container, that may not lower OOM scores.
	Confined    bool
	Snapshotter string
	// OwnsKernel is false in a container, which can neither load modules nor change the whole machine's settings.
	OwnsKernel bool
	// ProxyMode is nftables, iptables or ipvs.
	ProxyMode string
	// Runtimes are those besides runc, by the name of their RuntimeClass.
	Runtimes map[string]Runtime
}

// UsesIPTables reports whether Services and host ports need iptables.
func (h Host) UsesIPTables() bool { return h.ProxyMode != "nftables" }

// flags are a component's, by name.
type flags map[string]string

// with returns the arguments, with the user's in place of those of the same name.
func (f flags) with(users []config.Arg) (args []string) {
	for _, arg := range users {
		// Turning on one more admission plugin must not turn off NodeRestriction. That flag's values add up.
		if arg.Name != "enable-admission-plugins" {
			delete(f, arg.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(f)) {
		args = append(args, "--"+name+"="+f[name])
	}
	for _, arg := range users {
		args = append(args, "--"+arg.String())
	}
	return args
}

// logging adds how much a Kubernetes component is to log.
func (n Node) logging(f flags) flags {
	if n.Verbosity > 0 {
		f["v"] = strconv.Itoa(n.Verbosity)
	}
	if n.VerboseFiles != "" {
		f["vmodule"] = n.VerboseFiles
	}
	return f
}

// Environ returns a program's environment. Only those that fetch images or charts keep the proxy
// variables: cluster traffic must never go through a proxy. rove's own, which hold secrets, reach none.
func Environ(program string, dir datadir.Dir, environ []string) []string {
	environ = slices.Clone(environ)
	if program == programs.Containerd {
		// It finds the shims of running containers again only through the PATH.
		path := "/usr/sbin:/usr/bin:/sbin:/bin"
		for _, pair := range environ {
			if given, ok := strings.CutPrefix(pair, "PATH="); ok {
				path = given
			}
		}
		environ = append(environ, "PATH="+dir.Bin()+":"+path)
	}
	return slices.DeleteFunc(environ, func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		if strings.HasSuffix(strings.ToUpper(name), "_PROXY") {
			return program != programs.Containerd && program != programs.Helm
		}
		return name == "NOTIFY_SOCKET" || slices.ContainsFunc([]string{"ROVE_", "K3S_", "ETCD_", "KINE_"}, func(prefix string) bool {
			return strings.HasPrefix(name, prefix)
		})
	})
}

// object is a part of a configuration file whose schema is upstream's.
type object = map[string]any

// encode writes a configuration file as JSON, which is also YAML, and keeps users' text as text.
func encode(o object) []byte {
	text, err := json.MarshalIndent(o, "", "  ")
	if err != nil {
		panic(err) // objects hold only strings, numbers and lists of them
	}
	return append(text, '\n')
}
