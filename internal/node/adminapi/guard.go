package adminapi

import (
	"context"
	"crypto/x509"
	"slices"
	"sync"
	"time"

	"rove/internal/base/fault"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/store/datastore"
)

const (
	// startPatience is how long a caller is held while a server that has just started reads its roster.
	startPatience = 15 * time.Second
	// trustFor spares the datastore a read for each node that one command asks. A revocation comes by a watch meanwhile.
	trustFor = time.Second
)

// Guard says whose certificate lets them ask things of this server. Its roster may be old: the server may have been off, or
// be cut off, while a certificate was revoked.
type Guard struct {
	Roster *datastore.Doc[cluster.Roster]
	Epoch  uint64
	// Stored is whether the datastore answers.
	Stored observe.Reader[bool]

	// read is whether the roster has been read from the datastore since the start.
	read    observe.Value[bool]
	mu      sync.Mutex
	checked time.Time
	current bool
}

// Run returns once the roster has been read, or ctx ends.
func (g *Guard) Run(ctx context.Context) {
	g.read.Set(observe.Poll(ctx, func(ctx context.Context) error {
		_, err := g.Roster.Fetch(ctx)
		return err
	}) == nil)
}

// Admit returns why a certificate, which the cluster has issued, is neither an administrator's nor has one of these roles.
// Otherwise it says whether the datastore has just confirmed that.
func (g *Guard) Admit(ctx context.Context, c *x509.Certificate, roles ...string) (confirmed bool, _ error) {
	if !cluster.IsRevocable(c.Subject.CommonName, c.Subject.Organization) {
		return false, notAdministrator(c)
	}
	starting, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	if observe.Until(starting, g.read.Get, &g.read) != nil {
		return false, fault.Errorf("this server has not reached its datastore since it started, and so cannot tell whether this kubeconfig has been revoked").
			Remedy("use another server, or run the command on this one")
	}
	confirmed = g.confirm(ctx)
	return confirmed, g.judge(c, roles...)
}

func (g *Guard) confirm(ctx context.Context) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.Stored.Get() {
		return false
	}
	if time.Since(g.checked) > trustFor {
		_, err := g.Roster.Fetch(context.WithoutCancel(ctx)) // others wait for this answer too
		g.current = err == nil
		g.checked = time.Now()
	}
	return g.current
}

// judge goes by the roster as this server has it.
func (g *Guard) judge(c *x509.Certificate, roles ...string) error {
	const another = "get another with rove kubeconfig or rove access grant, on a server"
	roster, user, groups := g.Roster.Get(), c.Subject.CommonName, c.Subject.Organization
	if err := roster.Admitted(g.Epoch).Judge(user, groups); err != nil {
		return fault.Errorf("%w", err).Remedy(another)
	}
	if time.Now().After(c.NotAfter) {
		return fault.Errorf("this kubeconfig has expired").Remedy(another)
	}
	if cluster.IsSharedAdmin(user, groups) {
		return nil
	}
	// Whoever may approve certificate requests can have any name and group signed, but has not the grant's key.
	grant, _ := roster.Grant(user)
	itsOwn := grant.ID == cluster.GrantID(c.RawSubjectPublicKeyInfo) && slices.Contains(groups, grant.Group())
	if itsOwn && (grant.Has(cluster.AdminRole) || slices.ContainsFunc(roles, grant.Has)) {
		return nil
	}
	return notAdministrator(c)
}

// While returns a context that ends once the certificate is no longer an administrator's.
func (g *Guard) While(ctx context.Context, c *x509.Certificate) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithDeadline(ctx, c.NotAfter)
	go func() {
		defer cancel()
		_ = observe.Until(ctx, func() bool { return g.judge(c) != nil }, g.Roster)
	}()
	return ctx, cancel
}

func notAdministrator(c *x509.Certificate) error {
	return fault.Errorf("%q is not an administrator of this cluster", c.Subject.CommonName).Remedy("use a kubeconfig from rove kubeconfig")
}
