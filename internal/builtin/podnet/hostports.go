package podnet

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/containernetworking/cni/libcni"
	"github.com/containernetworking/cni/pkg/invoke"
	"golang.org/x/sync/errgroup"

	"rove/internal/base/fsutil"
	"rove/internal/base/observe"
	"rove/internal/host/nft"
)

const (
	portmap = "portmap"
	// teardown is more than the runtime takes from removing a pod's host ports to forgetting the pod.
	teardown = 2 * time.Second
)

// HostPorts puts pods' host ports back when their rules have been deleted. The runtime makes them only as a pod starts.
type HostPorts struct {
	// Plugins is the folder of rove's CNI plugins.
	Plugins string
	// cache is where the runtime notes what it asked of them. It is empty for the usual place.
	cache string
}

// Run looks at the start, and after each deletion, until ctx ends.
func (h HostPorts) Run(ctx context.Context, report func(error)) {
	// portmap's rules are in one table or the other, by its backend.
	deletions := nft.Deletions(ctx, "cni_hostport", "nat")
	observe.Reconciler[int]{Want: deletions, Apply: func(ctx context.Context, _ int) error { return h.restore(ctx) }, Report: report}.Run(ctx)
}

func (h HostPorts) restore(ctx context.Context) error {
	mappings, err := h.mappings()
	restored := make([]bool, len(mappings))
	var group errgroup.Group
	group.SetLimit(4)
	for i, m := range mappings {
		group.Go(func() error {
			if h.call(ctx, "CHECK", m) == nil {
				return nil
			}
			restored[i] = true
			// Some of its rules may be left, and ADD would double those.
			return errors.Join(h.call(ctx, "DEL", m), h.call(ctx, "ADD", m))
		})
	}
	err = errors.Join(err, group.Wait())
	if !slices.Contains(restored, true) || !observe.Sleep(ctx, teardown) {
		return err
	}
	// The rule of a pod that was just then going would take the port from the next.
	for i, m := range mappings {
		if restored[i] && !h.attached(m.container) {
			err = errors.Join(err, h.call(ctx, "DEL", m))
		}
	}
	return err
}

// mapping is the runtime's call of portmap for one pod.
type mapping struct {
	container, namespace, iface string
	config                      []byte
}

func (h HostPorts) runtime() *libcni.CNIConfig {
	return libcni.NewCNIConfigWithCacheDir(nil, h.cache, nil)
}

func (h HostPorts) attached(container string) bool {
	attachments, err := h.runtime().GetCachedAttachments(container)
	return err != nil || len(attachments) > 0
}

func (h HostPorts) mappings() (mappings []mapping, _ error) {
	attachments, err := h.runtime().GetCachedAttachments("")
	errs := []error{err}
	for _, a := range attachments {
		ports, _ := a.CapabilityArgs["portMappings"].([]any)
		// The notes outlast a reboot, which the pod's namespace does not.
		if a.Network != "rove" || len(ports) == 0 || !fsutil.Exists(a.NetNS) {
			continue
		}
		config, err := h.portmapConfig(a, ports)
		if errs = append(errs, err); config != nil {
			mappings = append(mappings, mapping{a.ContainerID, a.NetNS, a.IfName, config})
		}
	}
	return mappings, errors.Join(errs...)
}

// portmapConfig returns what the runtime gave to portmap, or nil if the pod's network was made without it.
func (h HostPorts) portmapConfig(a *libcni.NetworkAttachment, ports []any) ([]byte, error) {
	network, err := libcni.NetworkConfFromBytes(a.Config)
	if err != nil {
		return nil, err
	}
	result, err := h.runtime().GetNetworkListCachedResult(network, &libcni.RuntimeConf{ContainerID: a.ContainerID, IfName: a.IfName})
	i := slices.IndexFunc(network.Plugins, func(p *libcni.PluginConfig) bool { return p.Network.Type == portmap })
	if err != nil || result == nil || i < 0 {
		return nil, err
	}
	plugin, err := libcni.InjectConf(network.Plugins[i], map[string]any{
		"name": network.Name, "cniVersion": network.CNIVersion, "prevResult": result, "runtimeConfig": map[string]any{"portMappings": ports},
	})
	if err != nil {
		return nil, err
	}
	return plugin.Bytes, nil
}

func (h HostPorts) call(ctx context.Context, command string, m mapping) error {
	args := &invoke.Args{Command: command, ContainerID: m.container, NetNS: m.namespace, IfName: m.iface, Path: h.Plugins}
	if err := invoke.ExecPluginWithoutResult(ctx, filepath.Join(h.Plugins, portmap), m.config, args, nil); err != nil {
		return fmt.Errorf("%s the ports of the sandbox %.12s: %w", strings.ToLower(command), m.container, err)
	}
	return nil
}
