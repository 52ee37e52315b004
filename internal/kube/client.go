// Package kube is rove's own use of the Kubernetes API: its clients, and the objects that every cluster has.
package kube

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"

	"rove/internal/cluster/pki"
)

// Patience bounds a request, which the balancer would otherwise hold until a server is ready.
const Patience = 3 * time.Second

// Client is a client of built-in kinds, and of any other.
type Client struct {
	kubernetes.Interface
	Dynamic dynamic.Interface
}

// NewClient returns a client that follows the renewals of its bundle. serverName may be empty.
func NewClient(server netip.AddrPort, serverName string, ca pki.Certificate, bundle string) (c Client, err error) {
	config := &rest.Config{
		Host:            "https://" + server.String(),
		TLSClientConfig: rest.TLSClientConfig{ServerName: serverName, CAData: ca.PEM(), CertFile: bundle, KeyFile: bundle},
		UserAgent:       "rove",
		WarningHandler:  rest.NoWarnings{},
		QPS:             100,
		Burst:           200,
	}
	if c.Interface, err = kubernetes.NewForConfig(config); err == nil {
		c.Dynamic, err = dynamic.NewForConfig(config)
	}
	return c, err
}

// Ready returns why the API server that client reaches is not ready.
func Ready(ctx context.Context, client kubernetes.Interface) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	return client.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
}

// InternalIPs returns the addresses that a Node shows.
func InternalIPs(node *core.Node) (addrs []netip.Addr) {
	for _, a := range node.Status.Addresses {
		if addr, err := netip.ParseAddr(a.Address); err == nil && a.Type == core.NodeInternalIP {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

// InternalIP returns the first of them, if any.
func InternalIP(node *core.Node) netip.Addr { return append(InternalIPs(node), netip.Addr{})[0] }

// NodeShowing returns a Node, unless it does not show these addresses yet, if any are given.
func NodeShowing(ctx context.Context, client kubernetes.Interface, name string, addrs []netip.Addr) (*core.Node, error) {
	node, err := client.CoreV1().Nodes().Get(ctx, name, meta.GetOptions{})
	if err == nil && addrs != nil && !slices.Equal(InternalIPs(node), addrs) {
		return nil, fmt.Errorf("the Node does not show %s yet", addrs)
	}
	return node, err
}

// Schedulable returns why Kubernetes itself would keep pods off a Node.
func Schedulable(node *core.Node) error {
	i := slices.IndexFunc(node.Status.Conditions, func(c core.NodeCondition) bool { return c.Type == core.NodeReady })
	if i < 0 {
		return errors.New("the kubelet has not reported yet")
	}
	if ready := node.Status.Conditions[i]; ready.Status != core.ConditionTrue {
		return fmt.Errorf("the Node is not Ready: %s", ready.Message)
	}
	for _, taint := range node.Spec.Taints {
		if slices.Contains([]string{core.TaintNodeNotReady, core.TaintNodeUnreachable, core.TaintNodeDiskPressure}, taint.Key) {
			return fmt.Errorf("the Node has the taint %s", taint.Key)
		}
	}
	return nil
}

// AdmitsPods returns why a pod could not be created in the default namespace, as in a cluster's first seconds.
func AdmitsPods(ctx context.Context, client kubernetes.Interface) error {
	return AdmitsPodsWithin(ctx, client, Patience)
}

// AdmitsPodsWithin is AdmitsPods for a client that may be far from its server.
func AdmitsPodsWithin(ctx context.Context, client kubernetes.Interface, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	_, err := client.CoreV1().ServiceAccounts(meta.NamespaceDefault).Get(ctx, "default", meta.GetOptions{})
	if err != nil {
		return fmt.Errorf("waiting for the controller manager: %w", err)
	}
	return nil
}

// IgnoreAbsent drops the error that an object does not exist.
func IgnoreAbsent(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// FollowRenewals makes this process's clients leave a connection soon after its certificate was replaced. The
// API server judges that at each request, and upstream's five minutes are long for one that has expired.
func FollowRenewals() { transport.CertCallbackRefreshDuration = 10 * time.Second }
