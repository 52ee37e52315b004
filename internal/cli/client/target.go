package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/url"
	"sync"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"rove/internal/base/fault"
	"rove/internal/mesh/remote"
	"rove/internal/mesh/wire"
)

// Local declares the flags that say which node on this machine a command means. The function that it returns is for once
// they are parsed: it leads to that node's control socket, and says whether this machine has a node at all.
type Local func(cmd *cobra.Command) (find func() (node wire.Opener, isNode bool))

// Target declares the flags that say which cluster a command means, and returns what leads to it: this machine's node if
// it has one and no flag names a kubeconfig, and otherwise the kubeconfig's server.
func Target(cmd *cobra.Command, local Local) wire.Opener { return newTarget(cmd, local) }

// Elsewhere is Target for a command that has flags of its own for this machine's node. The function that it returns says
// whether a flag names a kubeconfig.
func Elsewhere(cmd *cobra.Command) func() (server wire.Opener, named bool) {
	t := newTarget(cmd, nil)
	return func() (wire.Opener, bool) { return t, t.named() }
}

func newTarget(cmd *cobra.Command, local Local) *target {
	t := &target{findNode: func() (wire.Opener, bool) { return nil, false }}
	if local != nil {
		t.findNode = local(cmd)
	}
	cmd.Flags().StringVar(&t.file, "kubeconfig", "", "an administrator's kubeconfig `FILE` (default: as for kubectl, unless this machine is a node)")
	cmd.Flags().StringVar(&t.context, "context", "", "the `NAME` of the kubeconfig's context")
	t.server = sync.OnceValues(t.load)
	return t
}

type target struct {
	file, context string
	findNode      func() (wire.Opener, bool)
	server        func() (remote.Server, error)
}

// named reports whether a flag names a kubeconfig.
func (t *target) named() bool { return t.file != "" || t.context != "" }

// one leads to the node with this name. With no name it leads to this machine's, even if that has yet to start, unless
// a flag names a kubeconfig or the program can be no node.
func (t *target) one(name string) wire.Opener {
	if name != "" {
		return remote.On(t, name)
	}
	return nearest{t}
}

type nearest struct{ *target }

func (n nearest) Open(ctx context.Context) (net.Conn, error) {
	if node, _ := n.findNode(); node != nil && !n.named() {
		return node.Open(ctx)
	}
	return n.target.Open(ctx)
}

func (t *target) Open(ctx context.Context) (net.Conn, error) {
	node, isNode := t.findNode()
	named := t.named()
	if isNode && !named {
		return node.Open(ctx)
	}
	server, err := t.server()
	if err != nil && node != nil && !named {
		return node.Open(ctx) // its error says how to start a node
	}
	if err != nil {
		return nil, err
	}
	// A kubeconfig that follows starts its proxy when it is asked for the certificate, which has to be before the dial.
	if _, err := server.TLS.GetClientCertificate(&tls.CertificateRequestInfo{}); err != nil {
		return nil, err
	}
	return server.Open(ctx)
}

// loadKubeconfig takes what kubectl would, where file or context is empty.
func loadKubeconfig(file, context string) (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = file
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: context}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fault.Errorf("there is no kubeconfig").Remedy("run rove kubeconfig --follow on a server, and give that file as --kubeconfig")
	}
	return config, err
}

func (t *target) load() (remote.Server, error) {
	config, err := loadKubeconfig(t.file, t.context)
	if err != nil {
		return remote.Server{}, err
	}
	server, err := url.Parse(config.Host)
	if err != nil {
		return remote.Server{}, err
	}
	tlsConfig, err := rest.TLSConfigFor(config)
	if err != nil {
		return remote.Server{}, err
	}
	if tlsConfig == nil || tlsConfig.GetClientCertificate == nil {
		return remote.Server{}, fault.Errorf("the kubeconfig for %s has no client certificate", config.Host).Remedy("use one from rove kubeconfig")
	}
	return remote.Server{Target: net.JoinHostPort(server.Hostname(), cmp.Or(server.Port(), "443")), TLS: tlsConfig}, nil
}
