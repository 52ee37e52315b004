package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/base/version"
	"rove/internal/base/wellknown"
	"rove/internal/cluster"
	"rove/internal/host/supervisor"
	"rove/internal/kube"
	"rove/internal/node/adminapi"
)

// status describes the node. It needs no API server, and no quorum.
func (n *node) status(ctx context.Context) adminapi.Status {
	conditions := n.assess(ctx)
	s := adminapi.Status{
		Ready: health.Ready(conditions), Version: version.Rove,
		Node:  adminapi.Node{Name: n.config.NodeName, ID: n.self.Key.ID(), Role: n.config.Role},
		Peers: []adminapi.Peer{}, Components: n.children.States(), Conditions: health.Causes(conditions),
	}
	m := n.member.Load()
	if m == nil {
		return s
	}
	s.Cluster, s.Node.Name, s.Address = m.trust().ID(), m.spec.Member.Name, m.host.Address.Get().Choice
	for _, p := range m.book.Peers() {
		peer := adminapi.Peer{Node: adminapi.Node{Name: p.Name, ID: p.ID(), Role: p.Role}, Address: p.Address, Version: p.Build.Rove, State: adminapi.Lost}
		if l, linked := m.mesh.To(p.ID()); linked {
			peer.State, peer.Via = adminapi.Linked, l.Remote.Addr()
		} else if m.mesh.Seen(p.ID()) {
			peer.State = adminapi.Seen
		}
		s.Peers = append(s.Peers, peer)
	}
	s.SecondAddress, s.CACertHash = m.host.Address.Get().Second, m.trust().CA.KeyHash()
	if m.plane != nil {
		s.Datastore = m.plane.keeper.Describe(ctx)
	}
	return s
}

// conditions returns those on the board and, unless one of them blocks, tries whether a pod would work.
// That is done on demand, so that an idle node spends nothing on it.
func (n *node) assess(ctx context.Context) []health.Condition {
	conditions := n.conditions.List()
	if !health.Ready(conditions) {
		return conditions
	}
	err := errors.New("starting")
	if m := n.member.Load(); m != nil {
		err = m.ready(ctx)
	}
	if err != nil {
		conditions = append(conditions, health.New(health.NotReady, "", err.Error()))
	}
	return conditions
}

func (m *member) ready(ctx context.Context) error {
	if m.pods != nil {
		if err := m.pods.ready(ctx); err != nil {
			return err
		}
	} else if err := kube.AdmitsPods(ctx, m.plane.admin); err != nil {
		return err
	}
	return m.allRunning()
}

func (m *member) allRunning() error {
	for _, child := range m.children.States() {
		if child.Phase != supervisor.Running && !child.Optional {
			return fmt.Errorf("waiting for %s to start", child.Name)
		}
	}
	return nil
}

func (w *workloads) ready(ctx context.Context) error {
	node, err := w.ownNode(ctx)
	if err != nil {
		return err
	}
	if !w.wired.Get() {
		return errors.New("waiting for the pod network")
	}
	if err := errors.Join(w.allRunning(), kube.Schedulable(node)); err != nil {
		return err
	}
	if err := kube.AdmitsPods(ctx, *w.client.Load()); err != nil {
		return err
	}
	// The Node says Ready for a while after its kubelet has gone, as after a reboot.
	if err := healthy(ctx, wellknown.Local(wellknown.KubeletHealthPort)); err != nil {
		return fmt.Errorf("waiting for the kubelet: %w", err)
	}
	return w.resolves(ctx)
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

// resolves asks cluster DNS through its Service, which tries kube-proxy's rules too.
func (w *workloads) resolves(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
	defer cancel()
	settings, addons := w.spec.Settings, w.addons()
	server := netip.AddrPortFrom(settings.DNS[0], 53)
	if !addons.On(cluster.CoreDNS) {
		return nil
	} else if !addons.On(cluster.KubeProxy) || settings.Backend == cluster.NoBackend {
		server = netip.AddrPortFrom(settings.Primary().NodeLocal(), wellknown.DNSPort) // Services are another's to route
	}
	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, protocol, _ string) (net.Conn, error) {
		return (&net.Dialer{}).DialContext(ctx, protocol, server.String())
	}}
	addrs, _ := resolver.LookupNetIP(ctx, "ip", "kubernetes.default.svc."+settings.Domain+".")
	if !slices.ContainsFunc(addrs, func(a netip.Addr) bool { return a.Unmap() == settings.APIService() }) {
		return fmt.Errorf("waiting for Services and DNS: %s does not answer", server.Addr())
	}
	return nil
}

// narrate keeps the console up to date, and says what to type once the node is ready.
func (n *node) narrate(ctx context.Context) {
	for began := time.Now(); !n.config.ClusterReset; {
		conditions := n.assess(ctx)
		if ctx.Err() != nil {
			return
		}
		if n.console.Show(time.Now(), conditions); health.Ready(conditions) {
			n.console.Done("Ready, after %.1f s", time.Since(began).Seconds())
			n.suggest()
			notify("STATUS=Started; rove status shows how it is")
			break
		}
		notify("STATUS=" + strings.SplitN(append(health.Causes(conditions), conditions...)[0].Message, "\n", 2)[0])
		observe.Sleep(ctx, min(200*time.Millisecond+time.Since(began)/100, 2*time.Second))
	}
	observe.Loop{Inputs: on(n.conditions), Every: time.Second, Step: func(context.Context) error {
		n.console.Show(time.Now(), n.conditions.List())
		return nil
	}}.Run(ctx)
}

func (n *node) suggest() {
	rove, dir := os.Args[0], ""
	if !n.config.RunsPods() {
		dir = " --data-dir " + string(n.config.DataDir)
	}
	if os.Getenv("SUDO_USER") != "" {
		rove = "sudo " + rove
	}
	switch {
	case !n.config.IsServer():
		n.console.Say("\nNext:\n  %s status", rove)
	case n.config.RunsPods():
		n.console.Say("\nNext:\n  %s kubectl get nodes\n  %[1]s token create    # prints the command that joins another machine", rove)
	default:
		n.console.Say("\nNext:\n  %s kubectl --kubeconfig %s get namespaces\n  %[1]s token create%[3]s", rove, n.config.Kubeconfig, dir)
	}
}
