package helmchart

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	apimeta "k8s.io/apimachinery/pkg/api/meta"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/kube"
)

var group = schema.GroupVersion{Group: "helm.cattle.io", Version: "v1"}

// The resources of HelmChart and HelmChartConfig.
var (
	Charts  = group.WithResource("helmcharts")
	Configs = group.WithResource("helmchartconfigs")
)

const (
	finalizer = "rove/uninstall"
	failed    = "Failed"
)

// Controller keeps Helm releases in step with HelmCharts. Only one server runs it at a time.
type Controller struct {
	Client kube.Client
	// Helm runs a job.
	Helm func(context.Context, Job) error
	// Static is the folder of charts that need no repository.
	Static     string
	Conditions *health.Conditions

	charts, configs *kube.Cache[*unstructured.Unstructured]
}

// Run gives each chart a worker of its own, since one chart's hooks may be waiting for another's CNI.
func (c *Controller) Run(ctx context.Context) {
	c.charts = kube.Watch(ctx, &unstructured.Unstructured{}, c.Client.Dynamic.Resource(Charts), "")
	c.configs = kube.Watch(ctx, &unstructured.Unstructured{}, c.Client.Dynamic.Resource(Configs), "")
	var workers sync.WaitGroup
	var working sync.Map
	observe.Loop{Inputs: []observe.Source{c.charts, c.configs}, Step: func(context.Context) error {
		orphans := map[string]string{}
		for _, config := range c.configs.List() {
			orphans[kube.Key(config)] = fmt.Sprintf("the HelmChartConfig %s has no effect: no HelmChart has its name", kube.Key(config))
		}
		for _, object := range c.charts.List() {
			delete(orphans, kube.Key(object))
			if _, has := working.LoadOrStore(object.GetUID(), true); !has {
				workers.Go(func() {
					c.tend(ctx, object.GetUID())
					working.Delete(object.GetUID())
				})
			}
		}
		c.Conditions.Replace(health.ChartConfig, orphans)
		return nil
	}}.Run(ctx)
	workers.Wait()
	c.Conditions.Replace(health.ChartConfig, nil)
}

// inputs identifies what a chart's job is made from, but for Secrets. It is zero once the chart has gone.
type inputs struct {
	namespace, name string
	generation      int64
	config          *unstructured.Unstructured
}

// tend looks after one chart until that has gone. A job is never cut short by a change.
func (c *Controller) tend(ctx context.Context, uid types.UID) {
	current := func() (in inputs) {
		for _, object := range c.charts.List() {
			if object.GetUID() == uid {
				in = inputs{namespace: object.GetNamespace(), name: object.GetName(), generation: object.GetGeneration()}
			}
		}
		for _, config := range c.configs.List() {
			if config.GetNamespace() == in.namespace && config.GetName() == in.name {
				in.config = config
			}
		}
		return in
	}
	retry := observe.Backoff{Min: 2 * time.Second, Max: 2 * time.Minute}
	for in := current(); in.name != "" && ctx.Err() == nil; in = current() {
		subject := in.namespace + "/" + in.name
		pause := time.Minute // for Secrets, which are not watched
		if err := c.reconcile(ctx, in); err != nil {
			pause = retry.Next()
			c.Conditions.Raise(health.Chart, subject, fmt.Sprintf("the HelmChart %s: %v", subject, err))
		} else {
			retry.Reset()
			c.Conditions.Clear(health.Chart, subject)
		}
		rest, cancel := context.WithTimeout(ctx, pause)
		if observe.Until(rest, func() bool { return current() != in }, c.charts, c.configs) == nil || ctx.Err() != nil {
			c.Conditions.Clear(health.Chart, subject)
		}
		cancel()
	}
}

func (c *Controller) reconcile(ctx context.Context, in inputs) error {
	fresh, err := c.Client.Dynamic.Resource(Charts).Namespace(in.namespace).Get(ctx, in.name, meta.GetOptions{})
	if err != nil {
		return kube.IgnoreAbsent(err)
	}
	object, err := decode(fresh)
	if object.DeletionTimestamp != nil {
		return c.uninstall(ctx, fresh, object.Status.Namespace, object.Spec.Driver)
	}
	var config chart
	if err == nil && in.config != nil {
		config, err = decode(in.config)
	}
	var job Job
	if err == nil {
		job, err = c.job(ctx, object, config.Spec)
	}
	if held := object.Status.Namespace; err == nil && held != "" && held != job.Namespace {
		err = fmt.Errorf("its release is in the namespace %s, and cannot move: put targetNamespace back, or delete the HelmChart first", held)
	}
	if err != nil && object.Status.Digest != "" {
		return err // the status goes on saying how the last job went, so that a passing fault does not run it again
	} else if err != nil {
		return errors.Join(err, c.record(ctx, fresh, object.Status, err))
	}
	last := apimeta.FindStatusCondition(object.Status.Conditions, failed)
	switch abort := cmp.Or(config.Spec.FailurePolicy, object.Spec.FailurePolicy) == "abort"; {
	case last == nil || !job.matches(object.Status.Digest):
	case last.Status == meta.ConditionFalse:
		return nil
	case abort:
		return errors.New(last.Message)
	}
	// Where the release will be is written down first, so that a deletion after a crash finds it.
	object.Status.Digest = ""
	object.Status.Namespace = job.Namespace
	if err := errors.Join(setFinalizer(ctx, c.Client, fresh, true), c.patchStatus(ctx, fresh, object.Status)); err != nil {
		return err
	}
	err = withRemedy(c.Helm(ctx, job))
	object.Status.Digest = job.digest()
	return errors.Join(err, c.record(ctx, fresh, object.Status, err))
}

// withRemedy names the field that mends a failure of server-side apply. Helm's errors arrive as text.
func withRemedy(err error) error {
	switch text := fmt.Sprint(err); {
	case strings.Contains(text, "duplicate entries for key"):
		return fmt.Errorf(`%w; for a chart that repeats a name in a list, set serverSide: "false"`, err)
	case strings.Contains(text, "conflict occurred while applying"):
		return fmt.Errorf("%w; to overwrite what others have changed, set forceConflicts: true", err)
	}
	return err
}

func (c *Controller) uninstall(ctx context.Context, object *unstructured.Unstructured, namespace, driver string) error {
	if slices.Contains(object.GetFinalizers(), finalizer) && namespace != "" {
		if err := c.Helm(ctx, Job{Release: object.GetName(), Namespace: namespace, Driver: driver, Uninstall: true, Timeout: 5 * time.Minute}); err != nil {
			return err
		}
	}
	return setFinalizer(ctx, c.Client, object, false)
}

// record shows how a job went, in the chart's status and, if that is news, in an Event.
func (c *Controller) record(ctx context.Context, object *unstructured.Unstructured, s status, result error) error {
	condition := meta.Condition{Type: failed, Status: meta.ConditionFalse, Reason: "Deployed", Message: "The release is deployed", ObservedGeneration: object.GetGeneration()}
	if result != nil {
		condition.Status = meta.ConditionTrue
		condition.Reason = failed
		condition.Message = result.Error()
	}
	if apimeta.SetStatusCondition(&s.Conditions, condition) {
		_ = kube.Event{Kind: object.GroupVersionKind(), Of: object, Warning: result != nil, Reason: condition.Reason, Message: condition.Message}.Record(ctx, c.Client)
	}
	return c.patchStatus(ctx, object, s)
}

func (c *Controller) patchStatus(ctx context.Context, object meta.Object, s status) error {
	patch, err := json.Marshal([]map[string]any{{"op": "add", "path": "/status", "value": s}})
	if err == nil {
		_, err = c.Client.Dynamic.Resource(Charts).Namespace(object.GetNamespace()).Patch(ctx, object.GetName(), types.JSONPatchType, patch, meta.PatchOptions{}, "status")
	}
	return err
}

func setFinalizer(ctx context.Context, client kube.Client, object *unstructured.Unstructured, present bool) error {
	if slices.Contains(object.GetFinalizers(), finalizer) == present {
		return nil
	}
	finalizers := slices.DeleteFunc(object.GetFinalizers(), func(f string) bool { return f == finalizer })
	if present {
		finalizers = append(finalizers, finalizer)
	}
	object.SetFinalizers(finalizers)
	_, err := client.Dynamic.Resource(Charts).Namespace(object.GetNamespace()).Update(ctx, object, meta.UpdateOptions{})
	return kube.IgnoreAbsent(err)
}

// Release lets go of every chart, so that each can be deleted with no controller. Releases stay installed.
func Release(ctx context.Context, client kube.Client) error {
	list, err := client.Dynamic.Resource(Charts).List(ctx, meta.ListOptions{})
	if err != nil {
		return kube.IgnoreAbsent(err)
	}
	for i := range list.Items {
		err = errors.Join(err, setFinalizer(ctx, client, &list.Items[i], false))
	}
	return err
}
