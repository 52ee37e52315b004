package worker

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/cluster/pki"
	"rove/internal/kube"
	"rove/internal/kube/component"
	"rove/internal/kube/credentials"
	"rove/internal/mesh"
)

// Certificates keeps a node's own certificates current. An outdated one serves until a server can be asked.
type Certificates struct {
	Node  component.Node
	Trust cluster.Trust
	// CAs are zero on an agent, which asks a server.
	CAs   cluster.CAs
	Mesh  *mesh.Mesh
	Alarm *kube.RenewalAlarm

	client atomic.Pointer[kube.Client]
}

// Client has the identity of kube-proxy and DNS. It is nil until that has a certificate.
func (c *Certificates) Client() *kube.Client { return c.client.Load() }

// KubeletClient returns a new client with the kubelet's identity.
func (c *Certificates) KubeletClient() (kube.Client, error) {
	return kube.NewClient(c.Node.Balancer(), "", c.Trust.CA, c.Node.NodeBundle(credentials.KubeletClient))
}

// Run renews until ctx ends.
func (c *Certificates) Run(ctx context.Context, report func(error)) {
	observe.Reconciler[claims]{
		Want:   observe.View(c.claims, c.Mesh.Book, c.Mesh), // a new link hastens the next try
		Apply:  func(ctx context.Context, _ claims) error { return c.ensure(ctx) },
		Resync: credentials.CheckEvery(),
		Report: report,
	}.Run(ctx)
}

// claims changes whenever a certificate that is issued now could differ from the last.
type claims struct {
	// serial is that of this node's info.
	serial uint64
	// granted leaves out the addresses that a server still has: an agent is refused those until the server has moved too.
	granted []string
}

func (c *Certificates) claims() claims {
	entries := c.Mesh.Book.Entries()
	own := entries[0]
	leaf, _ := credentials.KubeletServing.Leaf(own)
	servers := credentials.APIHosts(c.Node.Settings, cluster.Roster{}, entries)
	return claims{own.Serial, credentials.WithoutHosts(leaf, servers).Hosts}
}

// Rotate replaces every certificate.
func (c *Certificates) Rotate(ctx context.Context) error {
	err := credentials.Rotate(ctx, c.bundles()...)
	c.Alarm.Note(ctx, c.Client(), err)
	return err
}

func (c *Certificates) ensure(ctx context.Context) error {
	bundles := c.bundles()
	err := credentials.Ensure(ctx, bundles...)
	c.Alarm.Note(ctx, c.Client(), err)
	unusable := func(b credentials.Bundle) bool { return b.Standing() == pki.Unusable }
	if c.Client() != nil || slices.ContainsFunc(bundles, unusable) {
		return err
	}
	client, clientErr := kube.NewClient(c.Node.Balancer(), "", c.Trust.CA, c.Node.NodeBundle(credentials.NetworkClient))
	if clientErr == nil {
		c.client.Store(&client)
	}
	return errors.Join(err, clientErr)
}

func (c *Certificates) bundles() []credentials.Bundle {
	return []credentials.Bundle{
		c.bundle(credentials.KubeletClient, c.Trust.ClientCA),
		c.bundle(credentials.KubeletServing, c.Trust.CA),
		c.bundle(credentials.NetworkClient, c.Trust.ClientCA),
	}
}

func (c *Certificates) bundle(kind credentials.Kind, ca pki.Certificate) credentials.Bundle {
	path := c.Node.NodeBundle(kind)
	leaf, _ := kind.Leaf(c.Mesh.Book.Own())
	if c.Node.IsServer() {
		return credentials.Local(path, kind.CA(c.CAs), leaf)
	}
	return credentials.Bundle{Path: path, Leaf: leaf, CA: ca, Issue: credentials.FromServers(c.Mesh, kind)}
}
