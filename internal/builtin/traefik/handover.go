package traefik

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"rove/internal/base/observe"
	"rove/internal/builtin/helmchart"
	"rove/internal/builtin/manifests"
	"rove/internal/kube"
)

const (
	nameLabel = "app.kubernetes.io/name"
	// The chart's Service selects by this too. Values may give it another than the default.
	instanceLabel   = "app.kubernetes.io/instance"
	defaultInstance = name + "-" + meta.NamespaceSystem
)

var (
	// drain is how long nodes get to stop sending connections to a pod.
	drain = 5 * time.Second
	// patience is how long the chart's first pod may take before that is reported.
	patience = time.Minute
)

// handover gives Ingress to the chart, with no moment at which nothing serves it.
//
// The chart needs the built-in Deployment's name, but cannot take that over, since it has another selector. So the
// Deployment is deleted without its ReplicaSet, whose pods stand in until one of the chart's is ready. The Service is
// passed on as it is, and so keeps its addresses. Each step reads the cluster afresh, so another server can go on.
type handover struct {
	Controller
	charts *kube.Cache[*unstructured.Unstructured]
	pods   *kube.Cache[*core.Pod]

	// offered is whether the HelmChart that was last offered is from the file, or nil.
	offered *bool
	done    bool
	// lastProgress is when something other than the chart's pod was last waited for.
	lastProgress time.Time
}

func (h *handover) run(ctx context.Context, report func(error)) {
	h.pods = kube.Watch(ctx, &core.Pod{}, kube.Labelled(h.Client.CoreV1().Pods(meta.NamespaceSystem), nameLabel+"="+name), "")
	h.lastProgress = time.Now()
	// The timer is for the chart's file, and for patience.
	observe.Loop{Inputs: []observe.Source{h.charts, h.pods}, Every: 10 * time.Second, Step: h.step, Report: report}.Run(ctx)
}

func (h *handover) step(ctx context.Context) error {
	present := named(h.charts)
	deployed := present != nil && helmchart.Deployed(present)
	if !h.done {
		if err := h.advance(ctx, deployed); err != nil {
			return err
		}
	}
	if err := h.offer(ctx, present); err != nil {
		return err
	}
	return h.overdue(ctx, deployed)
}

func (h *handover) advance(ctx context.Context, deployed bool) error {
	instance, err := h.instance(ctx)
	if err != nil {
		return err
	}
	serves := func(pod *core.Pod) bool { return servesForChart(pod, instance) }
	if !deployed || !slices.ContainsFunc(h.pods.List(), serves) {
		return h.makeRoom(ctx, instance)
	}
	err = h.finish(ctx)
	h.done = err == nil
	return err
}

func (h *handover) offer(ctx context.Context, present *unstructured.Unstructured) error {
	fromFile := h.usesFile(present)
	if present != nil && h.offered != nil && *h.offered == fromFile {
		return nil
	}
	if err := h.helmChart(fromFile).Offer(ctx, h.Client); err != nil {
		return err
	}
	h.offered = &fromFile
	return nil
}

// overdue says why the user's values have no effect, since Helm reports success whether or not a pod starts.
func (h *handover) overdue(ctx context.Context, deployed bool) error {
	if h.done || !deployed {
		h.lastProgress = time.Now()
		return nil
	}
	if time.Since(h.lastProgress) < patience {
		return nil
	}
	sets, err := h.standIns(ctx)
	if err != nil || len(sets) == 0 {
		return err
	}
	return errors.New("the chart is installed but has no ready pod, so the built-in Traefik has not been replaced; " +
		"see kubectl describe pods -n kube-system -l " + nameLabel + "=" + name + ", and correct the HelmChartConfig")
}

// instance returns the value of instanceLabel that the chart's Service selects, or will.
func (h *handover) instance(ctx context.Context) (string, error) {
	service, err := h.Client.CoreV1().Services(meta.NamespaceSystem).Get(ctx, name, meta.GetOptions{})
	if err != nil {
		return defaultInstance, kube.IgnoreAbsent(err)
	}
	return cmp.Or(service.Spec.Selector[instanceLabel], defaultInstance), nil
}

// servesForChart is false for the pods of another release of Traefik.
func servesForChart(pod *core.Pod, instance string) bool {
	ofChart := pod.Labels[manifests.ManagedBy] == manifests.Helm && pod.Labels[instanceLabel] == instance
	ready := func(c core.PodCondition) bool { return c.Type == core.PodReady && c.Status == core.ConditionTrue }
	return ofChart && pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, ready)
}

// makeRoom returns nil once Helm can install the chart, and the built-in pods will go on serving when it does.
func (h *handover) makeRoom(ctx context.Context, instance string) error {
	if err := h.orphanPods(ctx); err != nil {
		return err
	}
	if _, err := h.labelStandIns(ctx, instance); err != nil {
		return err
	}
	return slices.Concat(class(), h.workload()).Bequeath(ctx, h.Client, name, meta.NamespaceSystem)
}

func (h *handover) orphanPods(ctx context.Context) error {
	deployments := h.Client.AppsV1().Deployments(meta.NamespaceSystem)
	deployment, err := deployments.Get(ctx, name, meta.GetOptions{})
	if err != nil || !kube.IsOwn(deployment) {
		return kube.IgnoreAbsent(err)
	}
	options := meta.NewPreconditionDeleteOptions(string(deployment.UID))
	options.PropagationPolicy = new(meta.DeletePropagationOrphan)
	if err := deployments.Delete(ctx, name, *options); err != nil {
		return kube.IgnoreAbsent(err)
	}
	return errors.New("waiting for the built-in Deployment to make room for the chart")
}

// finish takes the stand-ins out of the Service before it stops them, since Traefik refuses connections as soon as it is told to stop.
func (h *handover) finish(ctx context.Context) error {
	found, err := h.labelStandIns(ctx, "replaced")
	if err != nil {
		return err
	}
	if found && !observe.Sleep(ctx, drain) {
		return ctx.Err()
	}
	return h.removeBuiltIn(ctx)
}

// labelStandIns sets instanceLabel on the built-in pods, and on those that may replace them. It reports whether there are any.
func (h *handover) labelStandIns(ctx context.Context, value string) (found bool, err error) {
	sets, err := h.standIns(ctx)
	for _, set := range sets {
		if pod := &set.Spec.Template; relabel(&pod.ObjectMeta, value) {
			pod.Spec.AutomountServiceAccountToken = new(true) // the chart turns that off in the ServiceAccount
			_, updateErr := h.Client.AppsV1().ReplicaSets(set.Namespace).Update(ctx, &set, meta.UpdateOptions{})
			err = errors.Join(err, updateErr)
		}
		err = errors.Join(err, h.labelPods(ctx, &set, value))
	}
	return len(sets) > 0, err
}

func (h *handover) labelPods(ctx context.Context, set *apps.ReplicaSet, value string) error {
	pods := h.Client.CoreV1().Pods(set.Namespace)
	list, err := pods.List(ctx, meta.ListOptions{LabelSelector: nameLabel + "=" + name})
	if err != nil {
		return err
	}
	for _, pod := range list.Items {
		if meta.IsControlledBy(&pod, set) && relabel(&pod.ObjectMeta, value) {
			_, updateErr := pods.Update(ctx, &pod, meta.UpdateOptions{})
			err = errors.Join(err, kube.IgnoreAbsent(updateErr))
		}
	}
	return err
}

func relabel(object *meta.ObjectMeta, value string) (changed bool) {
	changed = object.Labels[instanceLabel] != value
	meta.SetMetaDataLabel(object, instanceLabel, value)
	return changed
}

// standIns returns the ReplicaSets that the built-in Deployment has left.
func (c Controller) standIns(ctx context.Context) ([]apps.ReplicaSet, error) {
	list, err := c.Client.AppsV1().ReplicaSets(meta.NamespaceSystem).List(ctx, meta.ListOptions{LabelSelector: nameLabel + "=" + name})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(list.Items, func(set apps.ReplicaSet) bool {
		wasDeployments := set.Name == name+"-"+set.Labels[apps.DefaultDeploymentUniqueLabelKey]
		return !wasDeployments || len(set.OwnerReferences) > 0 || set.Labels[instanceLabel] != ""
	}), nil
}

// removeBuiltIn deletes all of the built-in Traefik that the chart has not taken.
func (c Controller) removeBuiltIn(ctx context.Context) error {
	sets, err := c.standIns(ctx)
	for _, set := range sets {
		deleteErr := c.Client.AppsV1().ReplicaSets(set.Namespace).Delete(ctx, set.Name, *meta.NewPreconditionDeleteOptions(string(set.UID)))
		err = errors.Join(err, kube.IgnoreAbsent(deleteErr))
	}
	return errors.Join(err, slices.Concat(class(), c.workload()).Withdraw(ctx, c.Client))
}
