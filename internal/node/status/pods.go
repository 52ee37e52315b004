package status

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"rove/internal/base/observe"
	"rove/internal/base/wellknown"
	"rove/internal/cluster"
	"rove/internal/host/supervisor"
	"rove/internal/kube"
	"rove/internal/kube/worker"
)

// PodCheck tries whether a pod would work on this node.
type PodCheck struct {
	Settings     cluster.Settings
	Addons       observe.Reader[cluster.Addons]
	Registration worker.Registration
	// Wired is whether the host has the pod network.
	Wired    observe.Reader[bool]
	Children *supervisor.Supervisor
}

// Ready returns why it would not.
func (c PodCheck) Ready(ctx context.Context) error {
	return c.ready(ctx, wellknown.Local(wellknown.KubeletHealthPort))
}

func (c PodCheck) ready(ctx context.Context, kubeletHealth netip.AddrPort) error {
	node, err := c.Registration.Node(ctx)
	if err != nil {
		return err
	}
	if !c.Wired.Get() {
		return errors.New("waiting for the pod network")
	}
	if err := errors.Join(allRunning(c.Children), kube.Schedulable(node)); err != nil {
		return err
	}
	if err := kube.AdmitsPods(ctx, c.Registration.Client()); err != nil {
		return err
	}
	// The Node says Ready for a while after its kubelet has gone, as after a reboot.
	if err := healthy(ctx, kubeletHealth); err != nil {
		return fmt.Errorf("waiting for the kubelet: %w", err)
	}
	if server, served := dnsServer(c.Settings, c.Addons.Get()); served {
		return resolves(ctx, server, c.Settings)
	}
	return nil
}

func healthy(ctx context.Context, at netip.AddrPort) error {
	ctx, cancel := context.WithTimeout(ctx, kube.Patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+at.String()+"/healthz", nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return errors.New("it does not answer")
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	return nil
}

// dnsServer returns where to ask cluster DNS: at its Service if that is rove's to route, which tries kube-proxy's
// rules too.
func dnsServer(settings cluster.Settings, addons cluster.Addons) (server netip.AddrPort, served bool) {
	switch {
	case !addons.On(cluster.CoreDNS):
		return netip.AddrPort{}, false
	case !addons.On(cluster.KubeProxy), settings.Backend == cluster.NoBackend:
		return netip.AddrPortFrom(settings.Primary().NodeLocal(), wellknown.DNSPort), true
	}
	return netip.AddrPortFrom(settings.DNS[0], 53), true
}

func resolves(ctx context.Context, server netip.AddrPort, settings cluster.Settings) error {
	ctx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
	defer cancel()
	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, protocol, _ string) (net.Conn, error) {
		return (&net.Dialer{}).DialContext(ctx, protocol, server.String())
	}}
	addrs, _ := resolver.LookupNetIP(ctx, "ip", "kubernetes.default.svc."+settings.Domain+".")
	if !slices.ContainsFunc(addrs, func(a netip.Addr) bool { return a.Unmap() == settings.APIService() }) {
		return fmt.Errorf("waiting for Services and DNS: %s does not answer", server.Addr())
	}
	return nil
}
