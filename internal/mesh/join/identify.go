package join

import (
	"context"
	"errors"
	"net/netip"
	"slices"

	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/cluster/pki"
	"rove/internal/mesh/wire"
)

// Identify returns which server of ca's cluster is at an address. It only reads the offer, so the server notes nothing.
func Identify(ctx context.Context, via wire.Transport, at netip.AddrPort, ca pki.Certificate) (cluster.Claim, error) {
	endpoint, err := wire.NewEndpoint(identity.NewKey(), ALPN)
	if err != nil {
		return cluster.Claim{}, err
	}
	conn, err := endpoint.Dial(ctx, via, at)
	if err != nil {
		return cluster.Claim{}, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	o, err := wire.Receive[offer](conn, wire.FromStranger)
	if err != nil {
		return cluster.Claim{}, err
	}
	claim, err := o.MembershipCert.Open(ca)
	if err != nil || !claim.IsServer() || !slices.Equal(claim.Key, conn.Key) {
		return cluster.Claim{}, errors.New("it is not a server of this cluster")
	}
	return claim, nil
}
