package node

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"rove/internal/config/dsn"
	"rove/internal/kube"
	"rove/internal/kube/credentials"
	"rove/internal/mesh/wire"
)

func (p *controlPlane) bundles() []credentials.Bundle {
	record := p.docs.Record.Get()
	bundles := p.spec.ControlPlaneBundles(record, p.apiHosts())
	if p.store.Kind == dsn.Embedded {
		bundles = append(bundles, p.spec.EtcdBundle(record))
	}
	return bundles
}

func (m *member) rotateCertificates(ctx context.Context, _ wire.None) (_ wire.None, err error) {
	if m.pods != nil {
		err = m.pods.renewal.tell(ctx, m, m.pods.client.Load(), credentials.Rotate(ctx, m.pods.bundles()...))
	}
	if m.plane != nil {
		err = errors.Join(err, credentials.Rotate(ctx, m.plane.bundles()...), m.plane.writeFiles())
	}
	return wire.None{}, err
}

// renewal remembers whether the present run of failures to renew has had its Event.
type renewal struct{ told atomic.Bool }

// tell records a failure as an Event on the Node, if there is a client and an API server, and returns it.
func (r *renewal) tell(ctx context.Context, m *member, client *kube.Client, err error) error {
	if err == nil {
		r.told.Store(false)
	} else if name := m.spec.Member.Name; client != nil && m.balancer.Ready() && !r.told.Load() {
		r.told.Store(kube.Event{
			Kind: kube.CoreKind("Node"), Of: &meta.ObjectMeta{Name: name, UID: types.UID(name)}, // as the kubelet names its Node
			Warning: true, Reason: "CertificateRenewalFailed", Message: fmt.Sprintf("A certificate of %s could not be renewed: %v", name, err),
		}.Record(ctx, client) == nil)
	}
	return err
}
