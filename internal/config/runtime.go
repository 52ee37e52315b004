package config

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"rove/internal/base/fsutil"
	"rove/internal/config/registries"
)

// DefaultRegistries is where mirrors and passwords are read from, if it exists.
const DefaultRegistries = "/etc/rove/registries.yaml"

// Runtime is how containers are run.
type Runtime struct {
	// Socket is that of a runtime that is not rove's own, and ImageSocket of its image service, if that is apart.
	Socket, ImageSocket Socket

	Default, Snapshotter, PauseImage, DropIns string
	NonrootDevices                            bool

	RegistriesFile    string
	NoDefaultEndpoint bool

	CredentialProviders, CredentialConfig string
}

// runtimeSettings are the rows of the table that are about containers and their images.
var runtimeSettings = []Setting{
	{
		Name:  "container-runtime-endpoint",
		Help:  "use the runtime at this socket instead of rove's containerd",
		field: one("SOCKET", parseSocket, func(c *Config) *Socket { return &c.Runtime.Socket }),
	},
	{
		Name:  "image-service-endpoint",
		Help:  "use the image service at this socket",
		field: one("SOCKET", parseSocket, func(c *Config) *Socket { return &c.Runtime.ImageSocket }),
	},
	{
		Name: "containerd-config-dir", Default: "/etc/rove/containerd.conf.d",
		Help:  "the folder of containerd's configuration drop-ins, *.toml",
		field: one("PATH", parsePath[string], func(c *Config) *string { return &c.Runtime.DropIns }),
	},
	{
		Name:  "default-runtime",
		Help:  "the runtime of pods that name no RuntimeClass (default: runc)",
		field: one("NAME", parseDomain, func(c *Config) *string { return &c.Runtime.Default }),
	},
	{
		Name:  "snapshotter",
		Help:  "containerd's snapshotter (default: overlayfs where that works, or else native)",
		field: one("NAME", parseFileName, func(c *Config) *string { return &c.Runtime.Snapshotter }),
	},
	{
		Name:  "pause-image",
		Help:  "the sandbox image (default: the built-in one)",
		field: one("TEXT", parseText, func(c *Config) *string { return &c.Runtime.PauseImage }),
	},
	{
		Name:  "nonroot-devices",
		Help:  "give devices to the user and group that a pod runs as",
		field: toggle(func(c *Config) *bool { return &c.Runtime.NonrootDevices }),
	},
	{
		Name: "private-registry", Default: DefaultRegistries,
		Help:  "the file of registries' mirrors, passwords and certificates",
		field: one("PATH", parsePath[string], func(c *Config) *string { return &c.Runtime.RegistriesFile }),
	},
	{
		Name:  "disable-default-registry-endpoint",
		Help:  "never fall back from a registry's mirrors to the registry itself",
		field: toggle(func(c *Config) *bool { return &c.Runtime.NoDefaultEndpoint }),
	},
	{
		Name:  "image-credential-provider-bin-dir",
		Help:  "the folder of the kubelet's credential providers",
		field: one("PATH", parsePath[string], func(c *Config) *string { return &c.Runtime.CredentialProviders }),
	},
	{
		Name:  "image-credential-provider-config",
		Help:  "the configuration file of the kubelet's credential providers",
		field: one("PATH", parsePath[string], func(c *Config) *string { return &c.Runtime.CredentialConfig }),
	},
}

// Socket is the path of a Unix socket. It is shown as a URL.
type Socket string

func (s Socket) String() string { return "unix://" + string(s) }

func parseSocket(text string) (Socket, error) {
	path := strings.TrimPrefix(text, "unix://")
	if !filepath.IsAbs(path) {
		return "", errors.New("write a socket like unix:///run/crio/crio.sock")
	}
	return parsePath[Socket](path)
}

// Registries reads the file of registries.
func (r Runtime) Registries() (registries.File, error) {
	text, err := readText(r.RegistriesFile)
	if errors.Is(err, fs.ErrNotExist) && r.RegistriesFile == DefaultRegistries {
		return registries.File{}, nil
	} else if err != nil {
		return registries.File{}, fmt.Errorf("private-registry: %w", err)
	}
	file, err := registries.Parse(text)
	if err == nil && r.Socket != "" && len(file.Mirrors)+len(file.Configs) > 0 {
		err = errors.New("it is for rove's own containerd: configure the runtime at container-runtime-endpoint instead")
	}
	if err != nil {
		return file, fmt.Errorf("%s: %w%s", r.RegistriesFile, err, suspect(text))
	}
	return file, nil
}

// noteRegistriesBeside is for those who give k3s's file of settings where it is, and expect its neighbour to be read too.
func (r *Resolved) noteRegistriesBeside() {
	beside := filepath.Join(filepath.Dir(r.File), filepath.Base(DefaultRegistries))
	wanted := r.RunsPods() && r.Runtime.Socket == "" && r.Runtime.RegistriesFile == DefaultRegistries
	if wanted && fsutil.Exists(beside) && !fsutil.Exists(DefaultRegistries) {
		r.notef("%s is not read: to use it, give --private-registry %[1]s, or copy it to %s", beside, DefaultRegistries)
	}
}

func (r Runtime) contradictions() []error {
	return broken([]rule{
		{
			r.Socket != "" && (r.Default+r.Snapshotter+r.PauseImage != "" || r.NonrootDevices || r.NoDefaultEndpoint),
			"default-runtime, snapshotter, pause-image, nonroot-devices and disable-default-registry-endpoint are for rove's own containerd: leave them out beside container-runtime-endpoint",
		},
		{(r.CredentialProviders == "") != (r.CredentialConfig == ""), "image-credential-provider-bin-dir and -config go together: give both"},
	})
}
