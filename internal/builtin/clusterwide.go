package builtin

import (
	"context"
	"encoding/json"
	"os"
	"slices"

	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/base/programs"
	"rove/internal/base/wellknown"
	"rove/internal/builtin/helmchart"
	"rove/internal/builtin/localpath"
	"rove/internal/builtin/manifests"
	"rove/internal/builtin/servicelb"
	"rove/internal/builtin/traefik"
	"rove/internal/cluster"
	"rove/internal/host/supervisor"
	"rove/internal/kube"
	"rove/internal/kube/component"
	"rove/internal/mesh"
	"rove/internal/mesh/addrbook"
)

// ClusterWide makes the add-ons that one server provides for the whole cluster.
type ClusterWide struct {
	Node       component.Node
	Client     kube.Client
	Mesh       *mesh.Mesh
	Children   *supervisor.Supervisor
	Conditions *health.Conditions
	// Enabled is for the add-ons that depend on others.
	Enabled observe.Reader[cluster.Addons]
	// Folders leads to the volumes of every node.
	Folders localpath.Nodes
	// Runtimes are the RuntimeClasses that a node may have.
	Runtimes []string
}

// Addons returns them all.
func (c ClusterWide) Addons() []Addon {
	metricsServer := wellknown.Local(wellknown.MetricsServerPort)
	return []Addon{c.loadBalancers(), c.volumes(), c.metricsAPI(metricsServer), c.helm(), c.ingress(), c.runtimeClasses(), c.realEndpoints()}
}

// install returns once rove's own objects are in place.
func (c ClusterWide) install(ctx context.Context, objects manifests.Objects) {
	subject := "applying the " + objects[0].GetKind() + " " + objects[0].GetName()
	c.Conditions.Retry(ctx, subject, func(ctx context.Context) error { return objects.Offer(ctx, c.Client) })
}

func (c ClusterWide) remover(objects manifests.Objects) func(context.Context) error {
	return func(ctx context.Context) error { return objects.Withdraw(ctx, c.Client) }
}

func (c ClusterWide) loadBalancers() Addon {
	controller := servicelb.Controller{Client: c.Client, Book: c.Mesh.Book, Settings: c.Node.Settings, Present: observe.View(c.Mesh.Present, c.Mesh)}
	return Addon{Name: cluster.ServiceLB, Provide: controller.Run, Withdraw: controller.Withdraw}
}

func (c ClusterWide) volumes() Addon {
	class := manifests.Own("local-storage", nil)
	return Addon{Name: cluster.LocalStorage, Withdraw: c.remover(class), Provide: func(ctx context.Context, report func(error)) {
		c.install(ctx, class)
		provisioner := localpath.Provisioner{Client: c.Client, Nodes: c.Folders, Root: c.Node.LocalStoragePath}
		provisioner.Run(ctx, report)
	}}
}

func (c ClusterWide) helm() Addon {
	withdraw := func(ctx context.Context) error { return helmchart.Release(ctx, c.Client) }
	return Addon{Name: cluster.HelmController, Withdraw: withdraw, Provide: func(ctx context.Context, _ func(error)) {
		c.install(ctx, manifests.Own("helm", nil))
		controller := helmchart.Controller{Client: c.Client, Static: c.Node.DataDir.Static(), Conditions: c.Conditions, Helm: c.runHelm}
		controller.Run(ctx)
	}}
}

func (c ClusterWide) runHelm(ctx context.Context, job helmchart.Job) error {
	input, err := json.Marshal(job)
	if err != nil {
		return err
	}
	env := append(component.Environ(programs.Helm, c.Node.DataDir, os.Environ()), "KUBECONFIG="+c.Node.ServerKubeconfig(component.Admin))
	return c.Children.Job(ctx, programs.Helm, env, input)
}

func (c ClusterWide) ingress() Addon {
	controller := traefik.Controller{
		Client: c.Client, Addons: c.Enabled, Registry: c.Node.SystemRegistry, Static: c.Node.DataDir.Static(),
		OlderServers: observe.View(func() []string { return c.serversLacking(cluster.SparesCRDs) }, c.Mesh.Book),
	}
	return Addon{Name: cluster.Traefik, Provide: controller.Run, Withdraw: controller.Withdraw}
}

func (c ClusterWide) serversLacking(capability cluster.Capability) (names []string) {
	for _, peer := range c.Mesh.Book.Peers() {
		if peer.IsServer() && !peer.Capabilities.Has(capability) {
			names = append(names, peer.Name)
		}
	}
	return names
}

// runtimeClasses makes the RuntimeClass of each runtime that some node has.
func (c ClusterWide) runtimeClasses() Addon {
	class := func(name string) manifests.Objects { return manifests.Own("runtime", map[string]string{"NAME": name}) }
	var all manifests.Objects
	for _, name := range c.Runtimes {
		all = append(all, class(name)...)
	}
	present := observe.View(func() []string { return runtimesOf(c.Mesh.Book.Entries(), c.Runtimes) }, c.Mesh.Book)
	return Addon{Name: cluster.Runtimes, Withdraw: c.remover(all), Provide: func(ctx context.Context, _ func(error)) {
		observe.Reconciler[[]string]{Want: present, Apply: func(ctx context.Context, names []string) error {
			for _, name := range names {
				c.install(ctx, class(name))
			}
			return nil
		}}.Run(ctx)
	}}
}

// runtimesOf returns those of the known runtimes that a node says it has.
func runtimesOf(nodes []addrbook.Entry, known []string) []string {
	return slices.DeleteFunc(slices.Clone(known), func(name string) bool {
		return !slices.ContainsFunc(nodes, func(n addrbook.Entry) bool { return n.Node != nil && slices.Contains(n.Node.Runtimes, name) })
	})
}
