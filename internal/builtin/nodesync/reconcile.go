package nodesync

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	informers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"rove/internal/base/observe"
	"rove/internal/builtin/podprobe/blame"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/kube"
	"rove/internal/mesh"
	"rove/internal/mesh/addrbook"
	"rove/internal/store/datastore"
)

// Reconciler runs on every server, with no election: each writes only for the nodes that it is linked
// to, and only over the version that it read.
type Reconciler struct {
	Client   kubernetes.Interface
	Roster   *datastore.Doc[cluster.Roster]
	Mesh     *mesh.Mesh
	Verdicts observe.Reader[blame.Verdicts]
	// Dismiss starts the removal of a member.
	Dismiss func(context.Context, identity.ID) error
	Log     *slog.Logger

	cached listers.NodeLister
	// done holds the serial of the last node info of each node that the API was seen to agree with.
	done map[identity.ID]uint64
}

// Run reconciles until ctx ends.
func (r *Reconciler) Run(ctx context.Context, report func(error)) {
	var changed observe.Signal
	informer := informers.NewNodeInformer(r.Client, 0, nil)
	if _, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { changed.Notify() },
		UpdateFunc: func(_, _ any) { changed.Notify() },
		DeleteFunc: func(any) { changed.Notify() },
	}); err != nil {
		report(err)
		return
	}
	r.cached = listers.NewNodeLister(informer.GetIndexer())
	r.done = map[identity.ID]uint64{}
	go informer.RunWithContext(ctx)
	observe.Loop{Inputs: []observe.Source{&changed, r.Roster, r.Mesh, r.Mesh.Book, r.Verdicts}, Every: briefly, Step: r.step, Report: report}.Run(ctx)
}

func (r *Reconciler) step(ctx context.Context) error {
	roster := r.Roster.Get()
	all, err := r.cached.List(labels.Everything())
	errs := []error{err}
	for _, node := range all {
		if r.ofRemoved(node) {
			errs = append(errs, r.delete(ctx, node))
		}
	}
	infos := map[identity.ID]addrbook.Entry{}
	for _, info := range r.Mesh.Book.Entries() {
		infos[info.ID()] = info
	}
	for _, entry := range roster.Entries {
		info := infos[entry.ID()]
		if info.Name != entry.Name || !r.Mesh.Reaches(entry.ID()) {
			info = addrbook.Entry{}
		}
		if err := r.reconcile(ctx, entry, info); err != nil {
			errs = append(errs, fmt.Errorf("the Node %s: %w", entry.Name, err))
		}
	}
	return errors.Join(append(errs, r.followVerdicts(ctx, all))...)
}

// ofRemoved reports whether a Node is that of a removed member. The roster names only the latest of those.
func (r *Reconciler) ofRemoved(node *core.Node) bool {
	return slices.Contains(r.Roster.Get().Removed, idOf(node)) || r.Mesh.Book.Removed().Lists(idOf(node), numberOf(node))
}

// reconcile looks after one member's Node. The entry is zero if the member is not linked.
func (r *Reconciler) reconcile(ctx context.Context, entry cluster.Entry, info addrbook.Entry) error {
	speaks := info.Node != nil && info.Address.IsValid()
	node, err := r.cached.Get(entry.Name)
	switch {
	case entry.Leaving, !speaks && (err == nil || !entry.Registered):
		return nil
	case err == nil && entry.Registered && r.done[entry.ID()] == info.Serial && agrees(node, info):
		return nil
	}
	// The cache only says when to look. After an outage it can be a minute behind.
	ctx, cancel := context.WithTimeout(ctx, 2*kube.Patience)
	defer cancel()
	node, err = r.Client.CoreV1().Nodes().Get(ctx, entry.Name, meta.GetOptions{})
	switch {
	case apierrors.IsNotFound(err) && entry.Registered:
		return r.followDeletion(ctx, entry)
	case apierrors.IsNotFound(err):
		_, err = r.Client.CoreV1().Nodes().Create(ctx, newNode(info), meta.CreateOptions{})
	case err != nil || !speaks:
		return err
	case r.ofRemoved(node):
		return errors.Join(r.delete(ctx, node), errors.New("it is still that of the name's last holder"))
	default:
		err = r.update(ctx, node, info)
	}
	if err != nil {
		return err
	}
	r.done[entry.ID()] = info.Serial
	return r.setRegistered(ctx, entry, true)
}

func agrees(node *core.Node, info addrbook.Entry) bool {
	return equality.Semantic.DeepEqual(node, withAddresses(withSpec(node, info), info))
}

func (r *Reconciler) update(ctx context.Context, node *core.Node, info addrbook.Entry) (err error) {
	if next := withSpec(node, info); !equality.Semantic.DeepEqual(node, next) {
		if node, err = r.Client.CoreV1().Nodes().Update(ctx, next, meta.UpdateOptions{}); err != nil {
			return err
		}
	}
	next := withAddresses(node, info)
	if next == node {
		return nil
	}
	if _, err := r.Client.CoreV1().Nodes().UpdateStatus(ctx, next, meta.UpdateOptions{}); err != nil {
		return err
	}
	if from := kube.InternalIP(node); from.IsValid() && from != info.Address {
		return addressEvent(node, from, info.Address).Record(ctx, r.Client)
	}
	return nil
}

// followDeletion removes a member whose Node someone has deleted. A server that etcd cannot do without
// gets its Node back instead.
func (r *Reconciler) followDeletion(ctx context.Context, entry cluster.Entry) error {
	// Another server may have decided that already, so the roster is read afresh, and then the Node again.
	roster, err := r.Roster.Fetch(ctx)
	if current, _ := roster.ByID(entry.ID()); err != nil || !current.Registered {
		return err
	}
	if _, err := r.Client.CoreV1().Nodes().Get(ctx, entry.Name, meta.GetOptions{}); !apierrors.IsNotFound(err) {
		return err
	}
	err = r.Dismiss(ctx, entry.ID())
	r.Log.Info("a Node was deleted, so its member is removed", "node", entry.Name, "error", err)
	if errors.Is(err, datastore.ErrNeeded) {
		return r.setRegistered(ctx, entry, false)
	}
	return err
}

func (r *Reconciler) setRegistered(ctx context.Context, entry cluster.Entry, registered bool) error {
	if entry.Registered == registered {
		return nil
	}
	_, err := r.Roster.Update(ctx, func(roster cluster.Roster) (cluster.Roster, error) {
		return roster.Edit(entry.ID(), func(e *cluster.Entry) { e.Registered = registered }), nil
	})
	return err
}

func (r *Reconciler) delete(ctx context.Context, node *core.Node) error {
	ctx, cancel := context.WithTimeout(ctx, kube.Patience)
	defer cancel()
	err := r.Client.CoreV1().Nodes().Delete(ctx, node.Name, *meta.NewPreconditionDeleteOptions(string(node.UID)))
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}
