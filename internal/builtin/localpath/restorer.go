package localpath

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"rove/internal/base/datadir"
	"rove/internal/base/failpoint"
	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/kube"
	"rove/internal/store/volumes"
)

// goneAfter is how long a node has to be out of the roster before its volumes move. A reinstalled machine that takes
// over its own name is out of it for a moment.
const goneAfter = 10 * time.Second

// Restorer runs on a restored server. It hands the snapshot's volumes to their nodes, and reports those that have no
// data. It never takes silence for loss: a node that is late may have newer data, and pods that are using it.
type Restorer struct {
	Client     kubernetes.Interface
	Nodes      Nodes
	Conditions *health.Conditions
	Dir        datadir.Dir
	// Epoch is the cluster's, and Root is default-local-storage-path, or empty.
	Epoch uint64
	Root  string

	journal volumes.Journal
	// goneSince is when each node was first missed in the roster.
	goneSince map[string]time.Time
	// told holds each volume's last Event.
	told map[string]string
}

// Run returns once every volume is accounted for, or ctx has ended.
func (r *Restorer) Run(ctx context.Context) {
	r.Conditions.Retry(ctx, "the volumes of a restore", func(context.Context) error { return r.load() })
	for r.pass(ctx); len(r.journal.Pending) > 0 && observe.Sleep(ctx, 2*time.Second); {
		r.pass(ctx)
	}
}

func (r *Restorer) load() (err error) {
	r.goneSince = map[string]time.Time{}
	r.told = map[string]string{}
	if r.journal, err = volumes.LoadJournal(r.Dir, r.Epoch); err != nil {
		return err
	}
	return volumes.Sweep(r.Dir, r.Epoch)
}

// pass takes each volume as far as it can go now.
func (r *Restorer) pass(ctx context.Context) {
	for _, p := range slices.Clone(r.journal.Pending) {
		err := r.advance(ctx, &p)
		if err == nil {
			err = r.finish(p)
		}
		if ctx.Err() != nil {
			return
		}
		r.report(p, err)
	}
}

func (r *Restorer) report(p volumes.Pending, err error) {
	switch {
	case err == nil:
		r.Conditions.Clear(health.VolumeRestore, p.Name)
	case p.Held():
		r.Conditions.Raise(health.VolumeRestore, p.Name, fmt.Sprintf("the volume %s is not restored yet: %v", p.Volume, err))
	default:
		r.Conditions.Raise(health.VolumeRestore, p.Name, fmt.Sprintf("the snapshot had no data for the volume %s: %v", p.Volume, err))
	}
}

func (r *Restorer) index(p volumes.Pending) int {
	return slices.IndexFunc(r.journal.Pending, func(other volumes.Pending) bool { return other.Name == p.Name })
}

// note saves a volume's progress. The journal in memory never runs ahead of that on disk.
func (r *Restorer) note(p volumes.Pending) error {
	pending := slices.Clone(r.journal.Pending)
	pending[r.index(p)] = p
	return r.save(pending)
}

func (r *Restorer) finish(p volumes.Pending) error {
	if p.Staged != "" {
		if err := p.Staged.Discard(); err != nil {
			return err
		}
	}
	i := r.index(p)
	return r.save(slices.Delete(slices.Clone(r.journal.Pending), i, i+1))
}

func (r *Restorer) save(pending []volumes.Pending) error {
	next := volumes.Journal{Epoch: r.Epoch, Pending: pending}
	if err := next.Save(r.Dir); err != nil {
		return err
	}
	r.journal = next
	return nil
}

// advance returns nil once nothing is left to do for a volume.
func (r *Restorer) advance(ctx context.Context, p *volumes.Pending) error {
	if p.Replacement != nil {
		return r.move(ctx, *p)
	}
	pv, err := r.Client.CoreV1().PersistentVolumes().Get(ctx, p.Name, meta.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil // someone has deleted it since
	}
	if err != nil {
		return err
	}
	v, ours := volumes.Of(pv)
	if !ours || volumes.Doomed(pv) {
		return nil
	}
	p.Volume = v
	if !p.Held() {
		err := r.check(ctx, *p)
		if err != nil {
			r.tell(ctx, pv, core.EventTypeWarning, "VolumeDataMissing", fmt.Sprintf("The restored snapshot had no data for this volume (%s): %v", p.Missing, err))
		}
		return err
	}
	if err = r.restore(ctx, p, pv); err != nil {
		r.tell(ctx, pv, core.EventTypeWarning, "VolumeNotRestored", fmt.Sprintf("The volume is not restored yet: %v", err))
	}
	return err
}

// check returns nil if a volume for which the snapshot had no data is still on its node.
func (r *Restorer) check(ctx context.Context, p volumes.Pending) error {
	const remedy = "restore a snapshot that has it, or delete the claim and its pods to start empty"
	node, err := r.Nodes.find(ctx, p.Node)
	if errors.Is(err, errGone) {
		return fmt.Errorf("%w; %s", err, remedy)
	}
	if err != nil {
		return fmt.Errorf("it may still be on its node, but %w", err)
	}
	h, err := call(ctx, node, lookMethod, requestFor(p.Path))
	if err != nil {
		return fmt.Errorf("it may still be on its node, but %w", err)
	}
	if !h.Present {
		return fmt.Errorf("%s has no folder %s; put its files there, %s", p.Node, p.Path, remedy)
	}
	return nil
}

func (r *Restorer) restore(ctx context.Context, p *volumes.Pending, pv *core.PersistentVolume) error {
	target, err := r.target(ctx, p)
	if err != nil {
		return err
	}
	folder, err := r.destination(ctx, *p, target)
	if err != nil {
		return err
	}
	h, err := r.deliver(ctx, p, target, folder)
	if err != nil {
		return err
	}
	failpoint.Reach("restore/volume-installed")
	switch {
	case !p.Sent:
		r.tell(ctx, pv, core.EventTypeWarning, "VolumeKept", fmt.Sprintf("%s on %s keeps the data that it had. There is no room for the snapshot's copy beside it", h.Path, target.name))
	case h.Beside != "":
		r.tell(ctx, pv, core.EventTypeNormal, "VolumeKept", fmt.Sprintf("%s on %s keeps the data that it had. The snapshot's copy is in %s", h.Path, target.name, h.Beside))
	case target.name != p.Node:
		r.tell(ctx, pv, core.EventTypeNormal, "VolumeRestored", fmt.Sprintf("The snapshot's data is in %s on %s. Anything newer stays in %s on %s", h.Path, target.name, p.Path, p.Node))
	default:
		r.tell(ctx, pv, core.EventTypeNormal, "VolumeRestored", fmt.Sprintf("The snapshot's data is in %s on %s", h.Path, target.name))
	}
	if target.name == p.Node && h.Path == p.Path {
		return nil
	}
	p.Target = target.name
	p.Replacement = replacement(pv, target.name, h.Path)
	if err := r.note(*p); err != nil {
		return err
	}
	return r.move(ctx, *p)
}

// destination is the volume's own folder, unless that is on another node or is the original cluster's. If it is gone, and
// a place for volumes is set, that goes first: it may have been chosen for its room.
func (r *Restorer) destination(ctx context.Context, p volumes.Pending, target node) (request, error) {
	own := requestFor(p.Path)
	own.Epoch = p.Epoch
	elsewhere := request{Root: r.Root, Name: own.Name, Epoch: p.Epoch}
	switch {
	case !r.Nodes.owns(p.Path):
		elsewhere.Name += r.Nodes.Suffix
		return elsewhere, nil
	case target.name != p.Node:
		return elsewhere, nil
	case r.Root == "":
		return own, nil
	}
	if h, err := call(ctx, target, lookMethod, own); err != nil || h.Present {
		return own, err
	}
	return elsewhere, nil
}

// target returns the node that gets the data: the volume's own for as long as that is a member.
func (r *Restorer) target(ctx context.Context, p *volumes.Pending) (node, error) {
	name := p.Node
	if p.Target != "" {
		name = p.Target
	}
	found, err := r.Nodes.find(ctx, name)
	if !errors.Is(err, errGone) {
		delete(r.goneSince, name)
		if errors.Is(err, errAway) {
			err = fmt.Errorf("%w; if it is gone for good, run: rove node remove %s", err, name)
		}
		return found, err
	}
	if _, missed := r.goneSince[name]; !missed {
		r.goneSince[name] = time.Now()
	}
	workers := slices.DeleteFunc(r.Nodes.Workers(), func(worker string) bool { return worker == name })
	if len(workers) == 0 {
		return node{}, fmt.Errorf("%w, and no other that runs pods is linked; join one", err)
	}
	if time.Since(r.goneSince[name]) < goneAfter {
		return node{}, fmt.Errorf("%w, so it is about to move to %s", err, workers[0])
	}
	p.Target = workers[0]
	p.Sent = false
	if err := r.note(*p); err != nil {
		return node{}, err
	}
	return r.Nodes.find(ctx, p.Target)
}

// deliver can be repeated from any point, and installs the data only once. It sends nothing if the volume has data, and
// there is no room for more.
func (r *Restorer) deliver(ctx context.Context, p *volumes.Pending, to node, folder request) (holding, error) {
	h, err := call(ctx, to, lookMethod, folder)
	if err != nil {
		return h, err
	}
	switch {
	case h.Staged:
	case p.Sent && h.Present:
		return h, nil
	case h.Room < p.Size && h.Present:
		return h, nil
	case h.Room < p.Size:
		return h, fmt.Errorf("it needs %s in %s on %s; make room there", volumes.Bytes(p.Size), filepath.Dir(h.Path), to.name)
	default:
		r.report(*p, fmt.Errorf("its %s are being copied to %s", volumes.Bytes(p.Size), to.name))
		if err := to.send(ctx, folder, string(p.Staged)); err != nil {
			return h, fmt.Errorf("copying it to %s failed: %w", to.name, err)
		}
	}
	p.Sent = true
	if err := r.note(*p); err != nil {
		return h, err
	}
	return call(ctx, to, installMethod, folder)
}

// tell records an Event on a volume's claim, where the owner of a waiting pod looks, unless that was its last.
func (r *Restorer) tell(ctx context.Context, pv *core.PersistentVolume, severity, reason, message string) {
	if r.told[pv.Name] == message {
		return
	}
	event := kube.Event{Kind: kube.CoreKind("PersistentVolume"), Of: pv, Warning: severity == core.EventTypeWarning, Reason: reason, Message: message}
	if claim := pv.Spec.ClaimRef; claim != nil {
		event.Kind = kube.CoreKind("PersistentVolumeClaim")
		event.Of = &meta.ObjectMeta{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}
	}
	if event.Record(ctx, r.Client) == nil {
		r.told[pv.Name] = message
	}
}
