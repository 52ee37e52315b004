package access

import (
	"context"
	"errors"
	"fmt"
	"time"

	core "k8s.io/api/core/v1"
	rbac "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"rove/internal/base/fault"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/kube"
	"rove/internal/store/datastore"
)

// grantLabel marks the bindings that rove made for grants, and so may delete.
const grantLabel = "rove/grant"

// apiPatience allows for an API server that is starting.
const apiPatience = 10 * time.Second

// Bindings keeps a binding of each grant's role to its group. They only give rights: it is the roster that takes them.
type Bindings struct {
	Client kubernetes.Interface
	Roster *datastore.Doc[cluster.Roster]
	// AwaitAPI returns once some API server is ready.
	AwaitAPI func(context.Context) error
}

// Run keeps them until ctx ends.
func (b Bindings) Run(ctx context.Context, report func(error)) {
	observe.Reconciler[[]cluster.Grant]{
		Want:   observe.View(func() []cluster.Grant { return b.Roster.Get().Grants }, b.Roster),
		Apply:  func(ctx context.Context, _ []cluster.Grant) error { return b.reconcile(ctx) },
		Resync: time.Minute, Report: report,
	}.Run(ctx)
}

// place is where a binding is. A ClusterRoleBinding has no namespace.
type place struct{ namespace, name string }

func (b Bindings) reconcile(ctx context.Context) error {
	if err := b.AwaitAPI(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	unwanted, err := b.list(ctx)
	if err != nil {
		return err
	}
	// A roster that is read after the list has the grant of every binding there, unless that was revoked.
	roster, err := b.Roster.Fetch(ctx)
	if err != nil {
		return err
	}
	var errs []error
	for _, g := range roster.Grants {
		at := place{g.Namespace, g.Group()}
		if !unwanted[at] {
			errs = append(errs, b.create(ctx, g))
		}
		delete(unwanted, at)
	}
	for at := range unwanted {
		errs = append(errs, b.delete(ctx, at))
	}
	return errors.Join(errs...)
}

func (b Bindings) list(ctx context.Context) (map[place]bool, error) {
	ours := meta.ListOptions{LabelSelector: grantLabel}
	everywhere, err := b.Client.RbacV1().ClusterRoleBindings().List(ctx, ours)
	if err != nil {
		return nil, err
	}
	namespaced, err := b.Client.RbacV1().RoleBindings(meta.NamespaceAll).List(ctx, ours)
	if err != nil {
		return nil, err
	}
	places := map[place]bool{}
	for _, binding := range everywhere.Items {
		places[place{"", binding.Name}] = true
	}
	for _, binding := range namespaced.Items {
		places[place{binding.Namespace, binding.Name}] = true
	}
	return places, nil
}

// Bind makes a grant's binding now.
func (b Bindings) Bind(ctx context.Context, g cluster.Grant) error {
	ctx, cancel := context.WithTimeout(ctx, apiPatience)
	defer cancel()
	return b.create(ctx, g)
}

func (b Bindings) create(ctx context.Context, g cluster.Grant) (err error) {
	object := meta.ObjectMeta{Name: g.Group(), Labels: map[string]string{grantLabel: g.ID}, Annotations: map[string]string{"rove/user": g.Name}}
	subjects := []rbac.Subject{{APIGroup: rbac.GroupName, Kind: rbac.GroupKind, Name: g.Group()}}
	role := rbac.RoleRef{APIGroup: rbac.GroupName, Kind: "ClusterRole", Name: g.Role}
	if g.Namespace == "" {
		_, err = b.Client.RbacV1().ClusterRoleBindings().Create(ctx, &rbac.ClusterRoleBinding{ObjectMeta: object, Subjects: subjects, RoleRef: role}, meta.CreateOptions{})
	} else {
		_, err = b.Client.RbacV1().RoleBindings(g.Namespace).Create(ctx, &rbac.RoleBinding{ObjectMeta: object, Subjects: subjects, RoleRef: role}, meta.CreateOptions{})
	}
	// A namespace may be deleted, and made again.
	if apierrors.IsAlreadyExists(err) || apierrors.HasStatusCause(err, core.NamespaceTerminatingCause) {
		return nil
	}
	return kube.IgnoreAbsent(err)
}

func (b Bindings) delete(ctx context.Context, at place) error {
	if at.namespace == "" {
		return kube.IgnoreAbsent(b.Client.RbacV1().ClusterRoleBindings().Delete(ctx, at.name, meta.DeleteOptions{}))
	}
	return kube.IgnoreAbsent(b.Client.RbacV1().RoleBindings(at.namespace).Delete(ctx, at.name, meta.DeleteOptions{}))
}

// Check returns why a grant would give nothing. namespace may be empty.
func (b Bindings) Check(ctx context.Context, role, namespace string) error {
	ctx, cancel := context.WithTimeout(ctx, apiPatience)
	defer cancel()
	_, err := b.Client.RbacV1().ClusterRoles().Get(ctx, role, meta.GetOptions{})
	if apierrors.IsNotFound(err) {
		return fault.Errorf("there is no ClusterRole %q", role).Remedy("give view, edit, admin, cluster-admin, or another that kubectl get clusterroles lists")
	}
	if err == nil && namespace != "" {
		_, err = b.Client.CoreV1().Namespaces().Get(ctx, namespace, meta.GetOptions{})
	}
	if apierrors.IsNotFound(err) {
		return fault.Errorf("there is no namespace %q", namespace).Remedy("create it first")
	}
	if err != nil {
		return fmt.Errorf("cannot look the role and the namespace up: %w", err)
	}
	return nil
}
