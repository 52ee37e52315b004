package kube

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"time"

	core "k8s.io/api/core/v1"
	discovery "k8s.io/api/discovery/v1"
	rbac "k8s.io/api/rbac/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreapply "k8s.io/client-go/applyconfigurations/core/v1"
	discoveryapply "k8s.io/client-go/applyconfigurations/discovery/v1"
	rbacapply "k8s.io/client-go/applyconfigurations/rbac/v1"
	"k8s.io/client-go/kubernetes"

	"rove/internal/base/wellknown"
	"rove/internal/cluster"
	"rove/internal/kube/credentials"
)

// CustomDNS is the ConfigMap in kube-system that adds to CoreDNS's configuration.
const CustomDNS = "coredns-custom"

// OwnLabel marks the objects that rove made for a built-in service, and so may delete.
const OwnLabel = "rove/builtin"

// IsOwn reports whether rove made an object, and nobody has since applied their own over it.
func IsOwn(object meta.Object) bool {
	return object.GetLabels()[OwnLabel] != "" && !slices.ContainsFunc(object.GetManagedFields(), func(m meta.ManagedFieldsEntry) bool {
		return m.Subresource == "" && m.Manager != asRove.FieldManager && (m.Operation == meta.ManagedFieldsOperationApply || m.Manager == "kubectl-client-side-apply")
	})
}

var asRove = meta.ApplyOptions{FieldManager: "rove", Force: true}

// ApplyBuiltins makes the objects that rove's own services need. They are the same whichever server makes
// them, and no move changes them. With real endpoints, the leading server applies the API's.
func ApplyBuiltins(ctx context.Context, client kubernetes.Interface, settings cluster.Settings) error {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	dns := DNS(settings).Remove
	switch {
	case settings.Addons.NodeDNS():
		dns = DNS(settings).Apply
	case settings.Addons.PodDNS():
		dns = DNS(settings).ApplyToPods
	}
	err := errors.Join(applyNetworkRole(ctx, client), dns(ctx, client))
	if settings.Addons.On(cluster.RealEndpoints) {
		return err
	}
	nodeLocal := APIEndpoints{Addresses: []netip.Addr{settings.Primary().NodeLocal()}, Port: wellknown.BalancerPort}
	return errors.Join(err, nodeLocal.Apply(ctx, client))
}

func applyNetworkRole(ctx context.Context, client kubernetes.Interface) error {
	_, err := client.RbacV1().ClusterRoles().Apply(ctx, rbacapply.ClusterRole(credentials.NetworkGroup).WithRules(
		rbacapply.PolicyRule().WithAPIGroups("").WithResources("namespaces", "pods").WithVerbs("list", "watch"),
		rbacapply.PolicyRule().WithAPIGroups("networking.k8s.io").WithResources("networkpolicies", "ingresses").WithVerbs("list", "watch"),
		rbacapply.PolicyRule().WithAPIGroups("").WithResources("configmaps").WithResourceNames(CustomDNS).WithVerbs("list", "watch"),
		rbacapply.PolicyRule().WithAPIGroups("").WithResources("serviceaccounts").WithResourceNames("default").WithVerbs("get"),
	), asRove)
	// Nodes wait for the second, and then count on the first.
	for _, role := range []string{credentials.NetworkGroup, "system:node-proxier"} {
		name := strings.Replace(role, "system:", "rove:", 1)
		_, bindErr := client.RbacV1().ClusterRoleBindings().Apply(ctx, rbacapply.ClusterRoleBinding(name).
			WithRoleRef(rbacapply.RoleRef().WithAPIGroup(rbac.GroupName).WithKind("ClusterRole").WithName(role)).
			WithSubjects(rbacapply.Subject().WithAPIGroup(rbac.GroupName).WithKind(rbac.GroupKind).WithName(credentials.NetworkGroup)), asRove)
		err = errors.Join(err, bindErr)
	}
	return err
}

// DNS is the Service of cluster DNS.
func DNS(settings cluster.Settings) NodeLocalService {
	return NodeLocalService{
		Name: "kube-dns", Labels: map[string]string{"k8s-app": "kube-dns", "kubernetes.io/name": "CoreDNS"},
		Addresses: settings.DNS,
		Ports:     []ServicePort{{"dns", core.ProtocolUDP, 53, wellknown.DNSPort}, {"dns-tcp", core.ProtocolTCP, 53, wellknown.DNSPort}},
	}
}

// APIEndpoints are where the kubernetes Service leads. There is at least one address, and all are of one family.
type APIEndpoints struct {
	Addresses []netip.Addr
	Port      int32
}

// Apply makes them the Service's only ones.
func (e APIEndpoints) Apply(ctx context.Context, client kubernetes.Interface) error {
	const name, port = "kubernetes", "https"
	_, sliceErr := client.DiscoveryV1().EndpointSlices(meta.NamespaceDefault).Apply(ctx, endpointSlice(name, name, meta.NamespaceDefault, e.Addresses...).
		WithPorts(discoveryapply.EndpointPort().WithName(port).WithProtocol(core.ProtocolTCP).WithPort(e.Port)), asRove)
	// Monitoring tools still read the older kind.
	subset := coreapply.EndpointSubset().WithPorts(coreapply.EndpointPort().WithName(port).WithProtocol(core.ProtocolTCP).WithPort(e.Port))
	for _, addr := range e.Addresses {
		subset.WithAddresses(coreapply.EndpointAddress().WithIP(addr.String()))
	}
	_, err := client.CoreV1().Endpoints(meta.NamespaceDefault).Apply(ctx, coreapply.Endpoints(name, meta.NamespaceDefault).
		WithLabels(map[string]string{discovery.LabelSkipMirror: "true"}).
		WithSubsets(subset), asRove)
	return errors.Join(sliceErr, err)
}
