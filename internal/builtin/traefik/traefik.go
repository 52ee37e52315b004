// Package traefik provides Ingress: by a small Deployment of rove's own, or by Traefik's official chart once a user asks for that.
package traefik

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	networking "k8s.io/api/networking/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"rove/internal/base/observe"
	"rove/internal/builtin/helmchart"
	"rove/internal/builtin/manifests"
	"rove/internal/cluster"
	"rove/internal/kube"
)

// name is that of the release, its HelmChart and HelmChartConfig, and most objects of either Traefik. They are in kube-system.
const name = "traefik"

// Controller runs on the leading server.
type Controller struct {
	Client kube.Client
	Addons observe.Reader[cluster.Addons]
	// Registry has the image.
	Registry string
	// Static is the folder in which a user may put the chart.
	Static string
	// OlderServers names those that would overwrite CRDs, if they came to lead and installed the chart.
	OlderServers observe.Reader[[]string]
}

// provider is what serves Ingress.
type provider int

const (
	builtIn provider = iota
	// builtInForNow serves while the chart is asked for, and a server is too old for it.
	builtInForNow
	chart
	// nobody does while the release is being uninstalled.
	nobody
)

// choose takes the HelmChart, which may be nil. Once rove has made that it stays, whatever becomes of the request for it.
func choose(present *unstructured.Unstructured, asked bool) provider {
	switch {
	case present == nil && asked:
		return chart
	case present == nil, present.GetLabels()[kube.OwnLabel] == "":
		return builtIn
	case present.GetDeletionTimestamp() != nil:
		return nobody
	}
	return chart
}

// Run provides Ingress until ctx ends.
func (c Controller) Run(ctx context.Context, report func(error)) {
	hasHelm := func() bool { return c.Addons.Get().On(cluster.HelmController) }
	observe.Follow(ctx, hasHelm, func(ctx context.Context, hasHelm bool) {
		if hasHelm {
			c.followCharts(ctx, report)
		} else {
			c.withoutHelm(ctx, report)
		}
	}, c.Addons)
}

func (c Controller) followCharts(ctx context.Context, report func(error)) {
	charts := c.watch(ctx, helmchart.Charts)
	configs := c.watch(ctx, helmchart.Configs)
	wanted := func() provider {
		present := named(charts)
		p := choose(present, named(configs) != nil || c.Addons.Get().On(cluster.TraefikChart))
		if p == chart && present == nil && len(c.OlderServers.Get()) > 0 {
			return builtInForNow
		}
		return p
	}
	observe.Follow(ctx, wanted, func(ctx context.Context, p provider) {
		report(nil)
		switch p {
		case builtIn:
			c.runBuiltIn(ctx, report)
		case builtInForNow:
			waiting := fmt.Errorf("its chart waits until every server is upgraded, beginning with %s", strings.Join(c.OlderServers.Get(), ", "))
			c.runBuiltIn(ctx, func(err error) { report(cmp.Or(err, waiting)) })
		case chart:
			(&handover{Controller: c, charts: charts}).run(ctx, report)
		case nobody:
		}
	}, charts, configs, c.Addons, c.OlderServers)
}

// withoutHelm leaves Ingress to a release that was installed before Helm was disabled.
func (c Controller) withoutHelm(ctx context.Context, report func(error)) {
	var chosen provider
	decide := func(ctx context.Context) error {
		present, err := c.getChart(ctx)
		chosen = choose(present, false)
		if chosen == chart && !helmchart.Deployed(present) {
			return errors.New("its chart is not installed, and the Helm controller is disabled; " +
				"enable that, or go back to the built-in Traefik with kubectl delete helmchart -n kube-system " + name)
		}
		return err
	}
	if retry(ctx, report, decide) == nil && chosen == builtIn {
		c.runBuiltIn(ctx, report)
	}
}

// runBuiltIn installs Traefik only once there is an Ingress for it.
func (c Controller) runBuiltIn(ctx context.Context, report func(error)) {
	offer := func(objects manifests.Objects) {
		_ = retry(ctx, report, func(ctx context.Context) error { return objects.Offer(ctx, c.Client) })
	}
	offer(class())
	watch, stop := context.WithCancel(ctx)
	defer stop()
	ingresses := kube.Watch(watch, &networking.Ingress{}, c.Client.NetworkingV1().Ingresses(""), "")
	if observe.Until(ctx, func() bool { return slices.ContainsFunc(ingresses.List(), manifests.ForTraefik) }, ingresses) != nil {
		return
	}
	if retry(ctx, report, c.checkService) == nil {
		offer(c.workload())
	}
}

// checkService fails while a load balancer's finalizer holds the last Service, which Offer would take for one that stays.
func (c Controller) checkService(ctx context.Context) error {
	service, err := c.Client.CoreV1().Services(meta.NamespaceSystem).Get(ctx, name, meta.GetOptions{})
	if err == nil && service.DeletionTimestamp != nil {
		return fmt.Errorf("waiting for its former Service to be deleted, which has the finalizers %v", service.Finalizers)
	}
	return kube.IgnoreAbsent(err)
}

// Withdraw deletes what Run made. The HelmChart takes its release with it.
func (c Controller) Withdraw(ctx context.Context) error {
	present, err := c.getChart(ctx)
	if present != nil {
		err = c.helmChart(false).Withdraw(ctx, c.Client)
	}
	return errors.Join(err, c.removeBuiltIn(ctx))
}

func class() manifests.Objects { return manifests.Own("ingress-class", nil) }

func (c Controller) registry() string { return cmp.Or(c.Registry, manifests.DefaultRegistry) }

func (c Controller) workload() manifests.Objects {
	return manifests.Own(name, map[string]string{"IMAGE": path.Join(c.registry(), manifests.TraefikImage)})
}

func (c Controller) resource(r schema.GroupVersionResource) dynamic.ResourceInterface {
	return c.Client.Dynamic.Resource(r).Namespace(meta.NamespaceSystem)
}

// getChart returns nil if there is no HelmChart, or no such kind.
func (c Controller) getChart(ctx context.Context) (*unstructured.Unstructured, error) {
	present, err := c.resource(helmchart.Charts).Get(ctx, name, meta.GetOptions{})
	if err != nil {
		return nil, kube.IgnoreAbsent(err)
	}
	return present, nil
}

// watch first waits for the kind, which the Helm add-on makes. An informer that had missed it would be slow to try again.
func (c Controller) watch(ctx context.Context, r schema.GroupVersionResource) *kube.Cache[*unstructured.Unstructured] {
	const only = "metadata.name=" + name
	_ = observe.Poll(ctx, func(ctx context.Context) error {
		_, err := c.resource(r).List(ctx, meta.ListOptions{FieldSelector: only})
		return err
	})
	return kube.Watch(ctx, &unstructured.Unstructured{}, c.resource(r), only)
}

func named(cache *kube.Cache[*unstructured.Unstructured]) *unstructured.Unstructured {
	for _, object := range cache.List() {
		if object.GetName() == name {
			return object
		}
	}
	return nil
}

func retry(ctx context.Context, report func(error), step func(context.Context) error) error {
	defer report(nil)
	return observe.Poll(ctx, func(ctx context.Context) error {
		err := step(ctx)
		report(err)
		return err
	})
}
