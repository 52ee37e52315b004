package credentials

import (
	"context"
	"crypto/ecdsa"
	"crypto/x509"
	"errors"

	"rove/internal/cluster"
	"rove/internal/cluster/pki"
	"rove/internal/mesh"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/link"
	"rove/internal/mesh/wire"
)

// request says only which certificate is wanted. What it claims follows from who is asking.
type request struct {
	Kind Kind   `json:"kind"`
	Key  []byte `json:"key"`
	// NodeInfo may be newer than the server's book.
	NodeInfo addrbook.Signed `json:"card"`
}

const issueMethod wire.Method[request, []byte] = "certificate"

// CA returns the CA of this kind.
func (k Kind) CA(a cluster.CAs) pki.CA {
	if k == KubeletServing {
		return a.Serving
	}
	return a.Client
}

// Serve issues nodes their certificates over links. It needs no datastore, and no unexpired certificate.
func Serve(m *mesh.Mesh, record cluster.Record, apiHosts func() []string) {
	wire.Handle(&m.Calls, issueMethod, func(_ context.Context, l *link.Link, r request) ([]byte, error) {
		entry, err := r.NodeInfo.Open(m.Book.CA())
		if err != nil || entry.ID() != l.Peer.ID() || m.Book.Bars(entry.Claim) {
			return nil, errors.New("a member may ask only for its own certificates")
		}
		leaf, known := r.Kind.Leaf(entry)
		parsed, _ := x509.ParsePKIXPublicKey(r.Key)
		key, ok := parsed.(*ecdsa.PublicKey)
		if !known || !ok {
			return nil, errors.New("no such certificate is issued")
		}
		return issue(r.Kind.CA(record.CAs), WithoutHosts(leaf, apiHosts()), key)
	})
}

// FromServers returns an issuer that asks the linked servers.
func FromServers(m *mesh.Mesh, kind Kind) Issuer {
	return func(ctx context.Context, _ pki.Leaf, key *ecdsa.PublicKey) (certificate []byte, err error) {
		der, err := x509.MarshalPKIXPublicKey(key)
		if err != nil {
			return nil, err
		}
		return mesh.AskServer(ctx, m, issueMethod, request{kind, der, m.Book.Own().Signed})
	}
}
