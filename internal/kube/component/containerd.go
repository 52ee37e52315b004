package component

import (
	"cmp"
	"path/filepath"

	"github.com/pelletier/go-toml/v2"

	"rove/internal/base/datadir"
	"rove/internal/base/wellknown"
	"rove/internal/config/registries"
	"rove/internal/host/payload"
)

// Runtime is a program that runs containers: one with runc's commands, or else a shim of its own.
type Runtime struct{ Runc, Shim string }

// ContainerdRoot is where containerd keeps images and containers.
func ContainerdRoot(dir datadir.Dir) string { return dir.Agent("containerd") }

// ContainerdConfig is the path of containerd's configuration.
func ContainerdConfig(dir datadir.Dir) string { return dir.Agent("containerd.toml") }

// ContainerdArgs returns containerd's arguments.
func ContainerdArgs(dir datadir.Dir) []string {
	return flags{"config": ContainerdConfig(dir)}.with(nil)
}

// RegistryHosts is the folder that tells containerd of mirrors. It holds nothing but what ContainerdFiles returns.
func (n Node) RegistryHosts() string { return n.DataDir.Agent("registries") }

// ContainerdFiles returns what containerd reads, by path.
func (n Node) ContainerdFiles(r registries.File) (map[string][]byte, error) {
	config, err := toml.Marshal(n.containerdConfig(r))
	files := map[string][]byte{ContainerdConfig(n.DataDir): config}
	for folder, text := range r.Hosts(wellknown.Local(wellknown.MetricsPort), n.Runtime.NoDefaultEndpoint) {
		files[filepath.Join(n.RegistryHosts(), folder, "hosts.toml")] = []byte(text)
	}
	return files, err
}

func (n Node) containerdConfig(r registries.File) object {
	like := func(runc string) object {
		return object{"runtime_type": "io.containerd.runc.v2", "options": object{"BinaryName": runc, "SystemdCgroup": n.Host.Systemd}}
	}
	runtimes := object{"runc": like(filepath.Join(n.DataDir.Bin(), payload.Runc))}
	for name, found := range n.Host.Runtimes {
		runtimes[name] = like(found.Runc)
		if found.Shim != "" {
			runtimes[name] = object{"runtime_type": found.Shim}
		}
	}
	passwords := object{}
	for host, auth := range r.Auths() {
		passwords[host] = object{"auth": auth}
	}
	return object{
		"version": 3,
		"root":    ContainerdRoot(n.DataDir),
		"state":   filepath.Join(datadir.Runtime, "containerd"),
		"grpc":    object{"address": datadir.ContainerdSocket},
		// The host's own containerd, if it has one, keeps its drop-ins and its folder in /opt.
		"imports":          []string{filepath.Join(n.Runtime.DropIns, "*.toml")},
		"disabled_plugins": []string{"io.containerd.internal.v1.opt"},
		"plugins": object{
			"io.containerd.nri.v1.nri": object{"socket_path": filepath.Join(datadir.Runtime, "nri.sock")},
			"io.containerd.cri.v1.images": object{
				"snapshotter":   n.Host.Snapshotter,
				"pinned_images": object{"sandbox": cmp.Or(n.Runtime.PauseImage, payload.PauseImage)},
				"registry":      object{"config_path": n.RegistryHosts(), "configs": passwords},
				// With passwords containerd pulls in this way in any case.
				"use_local_image_pull": true,
			},
			"io.containerd.cri.v1.runtime": object{
				"restrict_oom_score_adj":                 n.Host.Confined,
				"device_ownership_from_security_context": n.Runtime.NonrootDevices,
				"cni":                                    object{"bin_dirs": []string{n.DataDir.Bin(), datadir.CNIPlugins}, "conf_dir": datadir.CNIConfig},
				"containerd":                             object{"default_runtime_name": cmp.Or(n.Runtime.Default, "runc"), "runtimes": runtimes},
			},
		},
	}
}
