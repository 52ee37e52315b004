package kube

import (
	"context"
	"net/netip"
	"strings"

	core "k8s.io/api/core/v1"
	discovery "k8s.io/api/discovery/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	coreapply "k8s.io/client-go/applyconfigurations/core/v1"
	discoveryapply "k8s.io/client-go/applyconfigurations/discovery/v1"
	metaapply "k8s.io/client-go/applyconfigurations/meta/v1"
	"k8s.io/client-go/kubernetes"

	"rove/internal/base/wellknown"
)

// NodeLocalService is a Service in kube-system that every node serves for itself.
type NodeLocalService struct {
	Name   string
	Labels map[string]string
	// Addresses are its fixed ones, if any.
	Addresses []netip.Addr
	Ports     []ServicePort
}

// ServicePort leads from a Service's Port to Target on the node-local address.
type ServicePort struct {
	Name         string
	Protocol     core.Protocol
	Port, Target int32
}

// Apply makes the Service and its endpoints, which go when it does, unless someone else has one of its name.
func (s NodeLocalService) Apply(ctx context.Context, client kubernetes.Interface) error {
	present, err := client.CoreV1().Services(meta.NamespaceSystem).Get(ctx, s.Name, meta.GetOptions{})
	if IgnoreAbsent(err) != nil {
		return err
	}
	if err == nil && !IsOwn(present) {
		return nil
	}
	spec := coreapply.ServiceSpec()
	for _, addr := range s.Addresses {
		spec.WithClusterIP(s.Addresses[0].String()).WithClusterIPs(addr.String()).WithIPFamilies(core.IPFamily(wellknown.FamilyOf(addr).String()))
	}
	if len(s.Addresses) > 1 {
		spec.WithIPFamilyPolicy(core.IPFamilyPolicyRequireDualStack)
	}
	for _, p := range s.Ports {
		spec.WithPorts(coreapply.ServicePort().WithName(p.Name).WithProtocol(p.Protocol).WithPort(p.Port).WithTargetPort(intstr.FromInt32(p.Target)))
	}
	service, err := client.CoreV1().Services(meta.NamespaceSystem).Apply(ctx, coreapply.Service(s.Name, meta.NamespaceSystem).
		WithLabels(s.Labels).WithLabels(map[string]string{OwnLabel: "true"}).WithSpec(spec), asRove)
	if err != nil {
		return err
	}
	for i, text := range service.Spec.ClusterIPs {
		addr, _ := netip.ParseAddr(text)
		name, family := s.Name, wellknown.FamilyOf(addr)
		if i > 0 {
			name += "-" + strings.ToLower(family.String())
		}
		slice := nodeLocalSlice(name, s.Name, meta.NamespaceSystem, family).
			WithOwnerReferences(metaapply.OwnerReference().WithAPIVersion("v1").WithKind("Service").WithName(s.Name).WithUID(service.UID))
		for _, p := range s.Ports {
			slice.WithPorts(discoveryapply.EndpointPort().WithName(p.Name).WithProtocol(p.Protocol).WithPort(p.Target))
		}
		if _, err := client.DiscoveryV1().EndpointSlices(meta.NamespaceSystem).Apply(ctx, slice, asRove); err != nil {
			return err
		}
	}
	return nil
}

// Remove deletes the Service, unless it is someone else's.
func (s NodeLocalService) Remove(ctx context.Context, client kubernetes.Interface) error {
	services := client.CoreV1().Services(meta.NamespaceSystem)
	service, err := services.Get(ctx, s.Name, meta.GetOptions{})
	if err == nil && IsOwn(service) {
		err = services.Delete(ctx, s.Name, *meta.NewPreconditionDeleteOptions(string(service.UID)))
	}
	return IgnoreAbsent(err)
}

func nodeLocalSlice(name, service, namespace string, family wellknown.Family) *discoveryapply.EndpointSliceApplyConfiguration {
	return discoveryapply.EndpointSlice(name, namespace).
		WithLabels(map[string]string{discovery.LabelServiceName: service, discovery.LabelManagedBy: "rove"}).
		WithAddressType(discovery.AddressType(family.String())).
		WithEndpoints(discoveryapply.Endpoint().WithAddresses(family.NodeLocal().String()).WithConditions(discoveryapply.EndpointConditions().WithReady(true)))
}
