package kube

import (
	"context"
	"errors"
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

// Who may have made a Service's EndpointSlices.
const (
	byRove       = "rove"
	byKubernetes = "endpointslice-controller.k8s.io"
)

// applyService returns nil if someone else has a Service of its name. With a selector, each port leads to the same port of pods.
func (s NodeLocalService) applyService(ctx context.Context, client kubernetes.Interface, selector map[string]string) (*core.Service, error) {
	present, err := client.CoreV1().Services(meta.NamespaceSystem).Get(ctx, s.Name, meta.GetOptions{})
	if IgnoreAbsent(err) != nil {
		return nil, err
	}
	if err == nil && !IsOwn(present) {
		return nil, nil
	}
	spec := coreapply.ServiceSpec().WithSelector(selector)
	for _, addr := range s.Addresses {
		spec.WithClusterIP(s.Addresses[0].String()).WithClusterIPs(addr.String()).WithIPFamilies(core.IPFamily(wellknown.FamilyOf(addr).String()))
	}
	if len(s.Addresses) > 1 {
		spec.WithIPFamilyPolicy(core.IPFamilyPolicyRequireDualStack)
	}
	for _, p := range s.Ports {
		if selector != nil {
			p.Target = p.Port
		}
		spec.WithPorts(coreapply.ServicePort().WithName(p.Name).WithProtocol(p.Protocol).WithPort(p.Port).WithTargetPort(intstr.FromInt32(p.Target)))
	}
	return client.CoreV1().Services(meta.NamespaceSystem).Apply(ctx, coreapply.Service(s.Name, meta.NamespaceSystem).
		WithLabels(s.Labels).WithLabels(map[string]string{OwnLabel: "true"}).WithSpec(spec), asRove)
}

// ApplyToPods is Apply, but has the Service lead to the pods that have its k8s-app label.
func (s NodeLocalService) ApplyToPods(ctx context.Context, client kubernetes.Interface) error {
	service, err := s.applyService(ctx, client, map[string]string{"k8s-app": s.Labels["k8s-app"]})
	if err != nil || service == nil {
		return err
	}
	return s.deleteSlices(ctx, client, byRove)
}

// Apply makes the Service and its endpoints, which go when it does, unless someone else has one of its name.
func (s NodeLocalService) Apply(ctx context.Context, client kubernetes.Interface) error {
	service, err := s.applyService(ctx, client, nil)
	if err != nil || service == nil {
		return err
	}
	for i, text := range service.Spec.ClusterIPs {
		addr, _ := netip.ParseAddr(text)
		name, family := s.Name, wellknown.FamilyOf(addr)
		if i > 0 {
			name += "-" + strings.ToLower(family.String())
		}
		slice := endpointSlice(name, s.Name, meta.NamespaceSystem, family.NodeLocal()).
			WithOwnerReferences(metaapply.OwnerReference().WithAPIVersion("v1").WithKind("Service").WithName(s.Name).WithUID(service.UID))
		for _, p := range s.Ports {
			slice.WithPorts(discoveryapply.EndpointPort().WithName(p.Name).WithProtocol(p.Protocol).WithPort(p.Target))
		}
		if _, err := client.DiscoveryV1().EndpointSlices(meta.NamespaceSystem).Apply(ctx, slice, asRove); err != nil {
			return err
		}
	}
	if len(service.Spec.Selector) > 0 { // which is someone's edit
		return nil
	}
	return s.forgetPods(ctx, client)
}

// forgetPods deletes the endpoints that Kubernetes leaves behind when a Service loses its selector.
func (s NodeLocalService) forgetPods(ctx context.Context, client kubernetes.Interface) error {
	endpoints := client.CoreV1().Endpoints(meta.NamespaceSystem)
	left, err := endpoints.Get(ctx, s.Name, meta.GetOptions{})
	if err == nil && left.Labels["endpoints.kubernetes.io/managed-by"] == "endpoint-controller" {
		err = endpoints.Delete(ctx, s.Name, *meta.NewPreconditionDeleteOptions(string(left.UID)))
	}
	return errors.Join(IgnoreAbsent(err), s.deleteSlices(ctx, client, byKubernetes))
}

func (s NodeLocalService) deleteSlices(ctx context.Context, client kubernetes.Interface, manager string) error {
	all := client.DiscoveryV1().EndpointSlices(meta.NamespaceSystem)
	list, err := all.List(ctx, meta.ListOptions{LabelSelector: discovery.LabelServiceName + "=" + s.Name})
	if err != nil {
		return err
	}
	for _, slice := range list.Items {
		if slice.Labels[discovery.LabelServiceName] == s.Name && slice.Labels[discovery.LabelManagedBy] == manager {
			err = errors.Join(err, IgnoreAbsent(all.Delete(ctx, slice.Name, meta.DeleteOptions{})))
		}
	}
	return err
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

func endpointSlice(name, service, namespace string, addrs ...netip.Addr) *discoveryapply.EndpointSliceApplyConfiguration {
	slice := discoveryapply.EndpointSlice(name, namespace).
		WithLabels(map[string]string{discovery.LabelServiceName: service, discovery.LabelManagedBy: byRove}).
		WithAddressType(discovery.AddressType(wellknown.FamilyOf(addrs[0]).String()))
	for _, addr := range addrs {
		slice.WithEndpoints(discoveryapply.Endpoint().WithAddresses(addr.String()).WithConditions(discoveryapply.EndpointConditions().WithReady(true)))
	}
	return slice
}
