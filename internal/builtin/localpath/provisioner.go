package localpath

import (
	"context"
	"errors"
	"fmt"
	"slices"

	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"rove/internal/base/observe"
	"rove/internal/kube"
	"rove/internal/store/volumes"
)

const (
	// provisionerName is k3s's, so that people's own StorageClasses work.
	provisionerName = "rancher.io/local-path"

	wantedFrom    = "volume.kubernetes.io/storage-provisioner"
	selectedNode  = "volume.kubernetes.io/selected-node"
	provisionedBy = "pv.kubernetes.io/provisioned-by"
)

// Provisioner makes and deletes volumes. Only one server runs it at a time.
type Provisioner struct {
	Client kubernetes.Interface
	Nodes  Nodes
	// Root is default-local-storage-path, or empty.
	Root string

	// told holds the failure that each object's last Event was about.
	told map[types.UID]string
}

// Run reconciles until ctx ends.
func (p *Provisioner) Run(ctx context.Context, report func(error)) {
	claims := kube.Watch(ctx, &core.PersistentVolumeClaim{}, p.Client.CoreV1().PersistentVolumeClaims(""), "")
	made := kube.Watch(ctx, &core.PersistentVolume{}, p.Client.CoreV1().PersistentVolumes(), "")
	step := func(ctx context.Context) error { return p.reconcile(ctx, claims.List(), made.List()) }
	observe.Loop{Inputs: []observe.Source{claims, made}, Report: report, Step: step}.Run(ctx)
}

func (p *Provisioner) reconcile(ctx context.Context, claims []*core.PersistentVolumeClaim, made []*core.PersistentVolume) error {
	var errs []error
	told := map[types.UID]string{}
	tell := func(kind string, object meta.Object, reason string, err error) {
		if err == nil {
			return
		}
		told[object.GetUID()] = err.Error()
		if p.told[object.GetUID()] != err.Error() {
			_ = kube.Event{Kind: kube.CoreKind(kind), Of: object, Warning: true, Reason: reason, Message: err.Error()}.Record(ctx, p.Client)
		}
		errs = append(errs, fmt.Errorf("%s %s: %w", kind, object.GetName(), err))
	}
	for _, c := range claims {
		if c.Annotations[wantedFrom] == provisionerName && c.Spec.VolumeName == "" && c.DeletionTimestamp == nil {
			tell("PersistentVolumeClaim", c, "ProvisioningFailed", p.provision(ctx, c))
		}
	}
	for _, v := range made {
		if volumes.Doomed(v) {
			tell("PersistentVolume", v, "VolumeFailedDelete", p.reclaim(ctx, v.Name))
		}
	}
	p.told = told
	return errors.Join(errs...)
}

func unfit(c *core.PersistentVolumeClaim) error {
	switch {
	case c.Annotations[selectedNode] == "":
		return errors.New("a local volume needs a node: give its StorageClass volumeBindingMode WaitForFirstConsumer")
	case slices.Contains(c.Spec.AccessModes, core.ReadWriteMany), slices.Contains(c.Spec.AccessModes, core.ReadOnlyMany):
		return errors.New("a local volume is on one node: ask for ReadWriteOnce")
	case c.Spec.VolumeMode != nil && *c.Spec.VolumeMode == core.PersistentVolumeBlock:
		return errors.New("a local volume is a folder, not a block device")
	case c.Spec.DataSourceRef != nil, c.Spec.Selector != nil, c.Spec.StorageClassName == nil:
		return errors.New("a local volume starts empty, and takes no dataSource or selector")
	}
	return nil
}

func (p *Provisioner) provision(ctx context.Context, c *core.PersistentVolumeClaim) error {
	if err := unfit(c); err != nil {
		return err
	}
	class, err := p.Client.StorageV1().StorageClasses().Get(ctx, *c.Spec.StorageClassName, meta.GetOptions{})
	if err != nil {
		return err
	}
	name := "pvc-" + string(c.UID)
	node := c.Annotations[selectedNode]
	path, err := p.ask(ctx, node, request{Root: p.Root, Name: fmt.Sprintf("%s_%s_%.100s%s", name, c.Namespace, c.Name, p.Nodes.Suffix)})
	if errors.Is(err, errGone) { // the scheduler then picks another
		c = c.DeepCopy()
		delete(c.Annotations, selectedNode)
		_, err = p.Client.CoreV1().PersistentVolumeClaims(c.Namespace).Update(ctx, c, meta.UpdateOptions{})
		return err
	} else if err != nil {
		return err
	}
	_, err = p.Client.CoreV1().PersistentVolumes().Create(ctx, &core.PersistentVolume{
		ObjectMeta: meta.ObjectMeta{Name: name, Annotations: map[string]string{provisionedBy: provisionerName, volumes.NodeAnnotation: node}},
		Spec: core.PersistentVolumeSpec{
			Capacity: c.Spec.Resources.Requests, AccessModes: c.Spec.AccessModes,
			StorageClassName: class.Name, PersistentVolumeReclaimPolicy: *class.ReclaimPolicy,
			ClaimRef:               &core.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: c.Namespace, Name: c.Name, UID: c.UID},
			PersistentVolumeSource: core.PersistentVolumeSource{Local: &core.LocalVolumeSource{Path: path}},
			NodeAffinity:           onlyOn(node),
		},
	}, meta.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

func (p *Provisioner) reclaim(ctx context.Context, name string) error {
	// The cache may be behind, and what is deleted here does not come back.
	v, err := p.Client.CoreV1().PersistentVolumes().Get(ctx, name, meta.GetOptions{})
	if err != nil || !volumes.Doomed(v) {
		return kube.IgnoreAbsent(err)
	}
	folder := requestFor(v.Spec.Local.Path)
	folder.Delete = true
	if p.Nodes.owns(v.Spec.Local.Path) {
		if _, err := p.ask(ctx, v.Annotations[volumes.NodeAnnotation], folder); err != nil && !errors.Is(err, errGone) {
			return err
		}
	}
	return kube.IgnoreAbsent(p.Client.CoreV1().PersistentVolumes().Delete(ctx, name, *meta.NewPreconditionDeleteOptions(string(v.UID))))
}

func (p *Provisioner) ask(ctx context.Context, name string, r request) (string, error) {
	node, err := p.Nodes.find(ctx, name)
	if err != nil {
		return "", err
	}
	return call(ctx, node, folderMethod, r)
}
