package builtin

import (
	"context"
	"encoding/base64"
	"errors"
	"net/netip"

	core "k8s.io/api/core/v1"

	"rove/internal/base/observe"
	"rove/internal/base/programs"
	"rove/internal/base/wellknown"
	"rove/internal/builtin/manifests"
	"rove/internal/cluster"
	"rove/internal/kube"
	"rove/internal/mesh/wire"
)

// metricsAPI registers the metrics-server that each server runs, once this server's listens at its address.
func (c ClusterWide) metricsAPI(at netip.AddrPort) Addon {
	objects := manifests.Own("metrics-server", map[string]string{"CA": base64.StdEncoding.EncodeToString(c.Mesh.Book.CA().PEM())})
	// The API goes last: while one is registered and does not answer, namespaces cannot be deleted.
	roles, api := objects[:len(objects)-1], objects[len(objects)-1:]
	service := kube.NodeLocalService{
		Name:  programs.MetricsServer,
		Ports: []kube.ServicePort{{Name: "https", Protocol: core.ProtocolTCP, Port: 443, Target: wellknown.MetricsServerPort}},
	}
	listens := func(ctx context.Context) error { return wire.Listens(ctx, at) }
	return Addon{
		Name: cluster.MetricsServer,
		Provide: func(ctx context.Context, _ func(error)) {
			c.install(ctx, roles)
			c.Conditions.Retry(ctx, "applying the Service metrics-server", func(ctx context.Context) error { return service.Apply(ctx, c.Client) })
			if observe.Poll(ctx, listens) == nil {
				c.install(ctx, api)
			}
		},
		Withdraw: func(ctx context.Context) error {
			return errors.Join(objects.Withdraw(ctx, c.Client), service.Remove(ctx, c.Client))
		},
	}
}
