package node

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path"
	"slices"
	"time"

	core "k8s.io/api/core/v1"
	networking "k8s.io/api/networking/v1"

	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/base/wellknown"
	"rove/internal/builtin/helmchart"
	"rove/internal/builtin/localpath"
	"rove/internal/builtin/manifests"
	"rove/internal/builtin/servicelb"
	"rove/internal/cluster"
	"rove/internal/kube"
	"rove/internal/kube/component"
	"rove/internal/mesh"
	"rove/internal/mesh/wire"
	"rove/internal/node/preflight"
)

// addons returns the newest word of any server on which built-in services are off.
func (m *member) addons() cluster.Addons {
	var newest *cluster.Addons
	for _, entry := range m.book.Entries() {
		if entry.IsServer() && (newest == nil || entry.Addons.Revision > newest.Revision) {
			newest = &entry.Addons
		}
	}
	if newest == nil {
		return m.spec.Settings.Addons
	}
	return *newest
}

// whileOn runs provide on this node for as long as a built-in service is on, and otherwise withdraw, if any.
func (m *member) whileOn(ctx context.Context, name cluster.Addon, provide func(context.Context), withdraw func(context.Context) error) {
	observe.Follow(ctx, func() bool { return m.addons().On(name) }, func(ctx context.Context, on bool) {
		if on {
			provide(ctx)
		} else if withdraw != nil {
			m.persevere(ctx, "switching off "+string(name), withdraw)
		}
	}, m.book)
}

// leads reports whether this is the senior of the servers that work and that it can reach. Two may lead for a
// moment, so what a leader does has to bear that; in return there is no lease to write, or to wait out.
func (p *controlPlane) leads() bool {
	return p.serving.Get() && !slices.ContainsFunc(p.mesh.Servers(), func(l mesh.Linked) bool { return l.Serving && l.Peer.Seat < p.spec.Member.Seat })
}

// lead runs work whenever this server leads.
func (p *controlPlane) lead(work func(context.Context)) {
	p.spawn(func(ctx context.Context) {
		observe.Follow(ctx, p.leads, func(ctx context.Context, leads bool) {
			if leads {
				work(ctx)
			}
		}, p.mesh, &p.serving)
	})
}

// offer has the leader provide a built-in service, or take away what it made.
func (p *controlPlane) offer(name cluster.Addon, provide func(ctx context.Context, report func(error)), withdraw func(context.Context) error) {
	p.lead(func(ctx context.Context) {
		p.whileOn(ctx, name, func(ctx context.Context) {
			report := p.reporter(string(name))
			defer report(nil)
			provide(ctx, report)
		}, withdraw)
	})
}

func (p *controlPlane) startBuiltins() {
	balancers := servicelb.Controller{Client: p.admin, Book: p.book, Settings: p.spec.Settings}
	p.offer(cluster.ServiceLB, balancers.Run, balancers.Withdraw)
	p.offerVolumes()
	p.offerMetrics()
	p.offerHelm()
	p.offerIngress()
	p.offerRuntimeClasses()
	p.spawn(func(ctx context.Context) {
		folder := manifests.Folder{Path: p.config.DataDir.Manifests(), Client: p.admin}
		observe.Loop{Every: time.Second, Step: func(ctx context.Context) error {
			if p.awaitAPI(ctx) == nil {
				p.conditions.Replace(health.Manifest, folder.Scan(ctx))
			}
			return nil
		}}.Run(ctx)
	})
}

// install returns once rove's own objects are in place.
func (p *controlPlane) install(ctx context.Context, objects manifests.Objects) {
	p.persevere(ctx, "applying the "+objects[0].GetKind()+" "+objects[0].GetName(), func(ctx context.Context) error { return objects.Offer(ctx, p.admin) })
}

func (p *controlPlane) remover(objects manifests.Objects) func(context.Context) error {
	return func(ctx context.Context) error { return objects.Withdraw(ctx, p.admin) }
}

func (p *controlPlane) offerVolumes() {
	class := manifests.Own("local-storage", nil)
	p.offer(cluster.LocalStorage, func(ctx context.Context, report func(error)) {
		p.install(ctx, class)
		provisioner := localpath.Provisioner{Client: p.admin, Mesh: p.mesh, Own: localpath.Folders(p.config.DataDir.Volumes()), Root: p.config.LocalStoragePath}
		provisioner.Run(ctx, report)
	}, p.remover(class))
}

func (p *controlPlane) offerMetrics() {
	objects := manifests.Own("metrics-server", map[string]string{"CA": base64.StdEncoding.EncodeToString(p.trust().CA.PEM())})
	service := kube.NodeLocalService{Name: component.MetricsServer, Ports: []kube.ServicePort{{Name: "https", Protocol: core.ProtocolTCP, Port: 443, Target: wellknown.MetricsServerPort}}}
	p.offer(cluster.MetricsServer, func(ctx context.Context, _ func(error)) {
		// The API goes last: while one is registered and does not answer, namespaces cannot be deleted.
		p.install(ctx, objects[:len(objects)-1])
		p.persevere(ctx, "applying the Service metrics-server", func(ctx context.Context) error { return service.Apply(ctx, p.admin) })
		if observe.Poll(ctx, func(ctx context.Context) error {
			return wire.Listens(ctx, wellknown.Local(wellknown.MetricsServerPort))
		}) == nil {
			p.install(ctx, objects[len(objects)-1:])
		}
	}, func(ctx context.Context) error {
		return errors.Join(objects.Withdraw(ctx, p.admin), service.Remove(ctx, p.admin))
	})
	p.spawn(func(ctx context.Context) {
		p.whileOn(ctx, cluster.MetricsServer, func(ctx context.Context) {
			spec := p.childSpec(component.MetricsServer, p.spec.MetricsServerArgs(), func(ctx context.Context) error {
				return errors.Join(p.awaitAPI(ctx), kube.AdmitsPods(ctx, p.admin)) // and so does not slow a first start
			})
			spec.Optional = true
			defer p.children.Dismiss(p.children.Start(spec))
			<-ctx.Done()
		}, nil)
	})
}

func (p *controlPlane) offerHelm() {
	env := append(component.Environ(component.Helm, p.config.DataDir, os.Environ()), "KUBECONFIG="+p.spec.ServerKubeconfig(component.Admin))
	p.offer(cluster.HelmController, func(ctx context.Context, _ func(error)) {
		p.install(ctx, manifests.Own("helm", nil))
		controller := helmchart.Controller{Client: p.admin, Static: p.config.DataDir.Server("static"), Conditions: p.conditions, Helm: func(ctx context.Context, job helmchart.Job) error {
			input, err := json.Marshal(job)
			if err != nil {
				return err
			}
			return p.children.Job(ctx, component.Helm, env, input)
		}}
		controller.Run(ctx)
	}, func(ctx context.Context) error { return helmchart.Release(ctx, p.admin) })
}

func (p *controlPlane) offerRuntimeClasses() {
	classes := map[string]manifests.Objects{}
	for _, name := range preflight.KnownRuntimes() {
		classes[name] = manifests.Own("runtime", map[string]string{"NAME": name})
	}
	p.offer(cluster.Runtimes, func(ctx context.Context, _ func(error)) {
		missing := maps.Clone(classes)
		observe.Loop{Inputs: on(p.book), Step: func(ctx context.Context) error {
			for _, entry := range p.book.Entries() {
				for name, class := range missing {
					if entry.Node != nil && slices.Contains(entry.Node.Runtimes, name) {
						p.install(ctx, class)
						delete(missing, name)
					}
				}
			}
			return nil
		}}.Run(ctx)
	}, p.remover(slices.Concat(slices.Collect(maps.Values(classes))...)))
}

func (p *controlPlane) offerIngress() {
	class := manifests.Own("ingress-class", nil)
	traefik := manifests.Own("traefik", map[string]string{"IMAGE": path.Join(cmp.Or(p.config.SystemRegistry, "docker.io"), manifests.TraefikImage)})
	p.offer(cluster.Traefik, func(ctx context.Context, _ func(error)) {
		p.install(ctx, class)
		watch, stop := context.WithCancel(ctx)
		defer stop()
		ingresses := kube.Watch(watch, &networking.Ingress{}, p.admin.NetworkingV1().Ingresses(""), "")
		if observe.Until(ctx, func() bool { return slices.ContainsFunc(ingresses.List(), manifests.ForTraefik) }, ingresses) == nil {
			p.install(ctx, traefik)
		}
	}, p.remover(slices.Concat(class, traefik)))
}
