package localpath

import (
	"context"
	"fmt"
	"slices"

	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"rove/internal/base/failpoint"
	"rove/internal/kube"
	"rove/internal/store/volumes"
)

func onlyOn(node string) *core.VolumeNodeAffinity {
	return &core.VolumeNodeAffinity{Required: &core.NodeSelector{NodeSelectorTerms: []core.NodeSelectorTerm{{
		MatchExpressions: []core.NodeSelectorRequirement{{Key: core.LabelHostname, Operator: core.NodeSelectorOpIn, Values: []string{node}}},
	}}}}
}

// replacement is a PersistentVolume with the same name and claim, on another node.
func replacement(pv *core.PersistentVolume, node, path string) *core.PersistentVolume {
	old := pv.DeepCopy()
	moved := &core.PersistentVolume{ObjectMeta: meta.ObjectMeta{Name: old.Name, Labels: old.Labels, Annotations: old.Annotations}, Spec: old.Spec}
	moved.Annotations[volumes.NodeAnnotation] = node
	moved.Spec.Local.Path = path
	moved.Spec.NodeAffinity = onlyOn(node)
	return moved
}

// move lets a volume's pods follow its data to another node. It can be repeated from any point.
func (r *Restorer) move(ctx context.Context, p volumes.Pending) error {
	if err := r.replace(ctx, p.Replacement); err != nil {
		return fmt.Errorf("replacing its PersistentVolume failed: %w", err)
	}
	claim := p.Replacement.Spec.ClaimRef
	if claim == nil {
		return nil
	}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, selectedNode, p.Target)
	if _, err := r.Client.CoreV1().PersistentVolumeClaims(claim.Namespace).Patch(ctx, claim.Name, types.MergePatchType, patch, meta.PatchOptions{}); err != nil {
		return kube.IgnoreAbsent(err)
	}
	return r.deletePods(ctx, claim, p.Node)
}

// replace deletes a PersistentVolume and makes it again, since its node cannot be changed. The claim is Lost in
// between, and Kubernetes then binds it again.
func (r *Restorer) replace(ctx context.Context, moved *core.PersistentVolume) error {
	client := r.Client.CoreV1().PersistentVolumes()
	old, err := client.Get(ctx, moved.Name, meta.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
	case err != nil:
		return err
	case old.Annotations[volumes.NodeAnnotation] == moved.Annotations[volumes.NodeAnnotation] && old.Spec.Local.Path == moved.Spec.Local.Path:
		return nil
	default:
		if err := client.Delete(ctx, old.Name, *meta.NewPreconditionDeleteOptions(string(old.UID))); kube.IgnoreAbsent(err) != nil {
			return err
		}
		// A finalizer holds on to a volume that is bound.
		if _, err := client.Patch(ctx, old.Name, types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), meta.PatchOptions{}); kube.IgnoreAbsent(err) != nil {
			return err
		}
	}
	failpoint.Reach("restore/volume-unbound")
	_, err = client.Create(ctx, moved, meta.CreateOptions{})
	return err
}

// deletePods deletes a claim's pods on a node that has left, as Kubernetes would a minute later, or whose kubelet
// would go on trying the old path.
func (r *Restorer) deletePods(ctx context.Context, claim *core.ObjectReference, node string) error {
	client := r.Client.CoreV1().Pods(claim.Namespace)
	pods, err := client.List(ctx, meta.ListOptions{FieldSelector: "spec.nodeName=" + node})
	if err != nil {
		return err
	}
	isClaim := func(v core.Volume) bool {
		return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim.Name
	}
	for _, pod := range pods.Items {
		if pod.Spec.NodeName != node || !slices.ContainsFunc(pod.Spec.Volumes, isClaim) {
			continue
		}
		now := meta.DeleteOptions{GracePeriodSeconds: new(int64), Preconditions: meta.NewUIDPreconditions(string(pod.UID))}
		if err := client.Delete(ctx, pod.Name, now); kube.IgnoreAbsent(err) != nil {
			return err
		}
	}
	return nil
}
