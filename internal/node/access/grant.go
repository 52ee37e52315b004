package access

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"path"
	"slices"
	"time"

	"rove/internal/base/clock"
	"rove/internal/base/fault"
	"rove/internal/cluster"
	"rove/internal/cluster/pki"
	"rove/internal/kube/credentials"
	"rove/internal/mesh/report"
	"rove/internal/node/adminapi"
)

// kubeconfig answers rove kubeconfig with a grant of its own. Where none can be made, as with no quorum or beside an older
// server, it gives a copy of this server's, as the first release did.
func (s Service) kubeconfig(ctx context.Context, target string) (k adminapi.Kubeconfig, err error) {
	if k.Server, k.Lasts, err = s.server(target); err != nil {
		return k, err
	}
	granted, err := s.issue(ctx, report.GrantRequest{Role: cluster.AdminRole, TTL: pki.Year, Server: target})
	if err == nil {
		return adminapi.Kubeconfig{Text: granted.Kubeconfig, Server: granted.Server, Lasts: granted.Lasts, Grant: granted.Name, Warnings: granted.Warnings}, nil
	}
	cause, _ := fault.Split(err.Error())
	k.Warnings = []string{"this is a copy of the server's own kubeconfig, which only rove access revoke --shared takes back; no grant could be made: " + cause}
	text, err := s.Files.AdminKubeconfig(k.Server).Text()
	k.Text = string(text)
	return k, err
}

func (s Service) grant(ctx context.Context, r report.GrantRequest) (report.NewGrant, error) {
	if err := cluster.CheckUserName(r.Name); err != nil {
		return report.NewGrant{}, err
	}
	if r.TTL <= 0 {
		return report.NewGrant{}, errors.New("a grant has to last for some time")
	}
	if err := s.Bindings.Check(ctx, r.Role, r.Namespace); err != nil {
		return report.NewGrant{}, err
	}
	return s.issue(ctx, r)
}

// issue makes up a name if there is none.
func (s Service) issue(ctx context.Context, r report.GrantRequest) (granted report.NewGrant, err error) {
	if granted.Server, granted.Lasts, err = s.server(r.Server); err != nil {
		return granted, err
	}
	g, bundle, err := newGrant(r, s.Files.Record.Get(), clock.Plausible())
	if err != nil {
		return granted, err
	}
	text, err := credentials.Kubeconfig{Name: s.Files.Node.KubeconfigName, Server: granted.Server, CA: s.Mesh.Book.CA(), Namespace: g.Namespace}.With(bundle)
	if err != nil {
		return granted, err
	}
	_, err = s.Roster.Update(ctx, func(roster cluster.Roster) (cluster.Roster, error) {
		if err := s.checkServers(roster); err != nil {
			return roster, err
		}
		return roster.WithGrant(g)
	})
	if err != nil {
		return granted, needsDatastore(err)
	}
	s.Note(report.Access, g.Name, fmt.Sprintf("granted %s the role %s in %s", g.Name, g.Role, cmp.Or(g.Namespace, "every namespace")))
	// Every server keeps the bindings, so this only has the grant work at once. An administrator's is of use with no API.
	if err := s.Bindings.Bind(ctx, g); err != nil {
		granted.Warnings = []string{fmt.Sprintf("kubectl is refused until the role is bound, which servers keep trying; until then use rove kubectl on a server: %v", err)}
	}
	s.spread(ctx)
	granted.Grant = s.describe(g)
	granted.Kubeconfig = string(text)
	return granted, nil
}

// newGrant returns one with its certificate and key.
func newGrant(r report.GrantRequest, record cluster.Record, now time.Time) (g cluster.Grant, bundle []byte, _ error) {
	key, err := pki.NewKey()
	if err != nil {
		return g, nil, err
	}
	public, err := x509.MarshalPKIXPublicKey(&key.PublicKey)
	if err != nil {
		return g, nil, err
	}
	now = now.UTC().Truncate(time.Second)
	g = cluster.Grant{ID: cluster.GrantID(public), Role: r.Role, Namespace: r.Namespace, Created: now, Expires: now.Add(r.TTL), Epoch: record.Epoch}
	g.Name = cmp.Or(r.Name, "kubeconfig-"+g.ID[:8])
	certificate, err := record.CAs.Client.Issue(pki.Leaf{Name: g.Name, Groups: []string{g.Group()}, Client: true, Lifetime: r.TTL}, &key.PublicKey, now)
	return g, append(certificate, pki.EncodeKey(key)...), err
}

// server checks a host:port, or chooses one, and says whether that will survive a move.
func (s Service) server(target string) (_ string, lasts bool, _ error) {
	if target == "" {
		names := s.Roster.Get().WithTLSNames(s.Files.Node.TLSNames).TLSNames
		own := s.Mesh.Book.Own()
		floating := cluster.Strings(s.Mesh.Book.Frontend().Floating(own.Front.Subnets))
		target, lasts = credentials.LastingAddress(own, slices.Concat(names, floating))
		return target, lasts, nil
	}
	if host, _, _ := net.SplitHostPort(target); !covers(s.Files.APIHosts(), host) {
		return "", false, fault.Errorf("the API's certificate is not for %s", host).Remedy("restart a server with --tls-san %s", host)
	}
	return target, true, nil
}

// covers reports whether one of a certificate's names, which may be a wildcard, is for host.
func covers(names []string, host string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		matches, _ := path.Match(name, host)
		return matches
	})
}
