package stage

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rove/internal/kube"
)

// appYAML runs two pods on every node. The second is on the host's network, with a liveness probe that
// kills it after five seconds at a dead address.
const appYAML = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      tolerations: [{operator: Exists}]
      containers:
      - {name: web, image: "lab.test/probe:1", args: [serve, ":8080"], env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: exposed}
spec:
  selector: {matchLabels: {app: exposed}}
  template:
    metadata: {labels: {app: exposed}}
    spec:
      hostNetwork: true
      tolerations: [{operator: Exists}]
      containers:
      - {name: web, image: "lab.test/probe:1", args: [serve, ":8081"], livenessProbe: {httpGet: {port: 8081}, periodSeconds: 1, failureThreshold: 5}}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}
---
` + ReaderYAML

// ReaderYAML lets pods read Services, as the probe's call to the API does.
const ReaderYAML = `
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects: [{kind: ServiceAccount, name: default, namespace: default}]
`

// App is an application with pods on every node.
type App struct {
	// Admin is the server that the API is asked through.
	Admin *Node
	Nodes []*Node
	pods  map[string]core.Pod
}

// Deploy deploys the application through the first node, and waits until it works.
func Deploy(nodes ...*Node) *App {
	nodes[0].Helper()
	return DeployThrough(nodes[0], nodes...)
}

// DeployThrough is Deploy through a server that need not run pods.
func DeployThrough(admin *Node, nodes ...*Node) *App {
	a := &App{Admin: admin, Nodes: nodes}
	a.Admin.Helper()
	a.Admin.Apply(appYAML)
	a.Await()
	// One that started later would look like a restart.
	for _, n := range nodes {
		n.Eventually("the host-network pod on "+n.Name, func() error {
			if len(n.PIDs("/probe", "serve", ":8081")) == 0 {
				return errors.New("it does not run")
			}
			return nil
		})
	}
	return a
}

// Await waits until everything works, as after a reboot, which gives pods new addresses.
func (a *App) Await() {
	a.Admin.Helper()
	a.Admin.Eventually("the application", func() error {
		if err := a.Find(); err != nil {
			return err
		}
		return errors.Join(a.Traffic(), a.Works())
	})
}

func (a *App) list(app string) (map[string]core.Pod, error) {
	list, err := a.Admin.API().CoreV1().Pods("default").List(context.Background(), meta.ListOptions{LabelSelector: "app=" + app})
	if err != nil {
		return nil, err
	}
	pods := map[string]core.Pod{}
	for _, pod := range list.Items {
		if pod.Status.Phase == core.PodRunning {
			pods[pod.Spec.NodeName] = pod
		}
	}
	for _, n := range a.Nodes {
		if pods[n.Name].Status.PodIP == "" {
			return nil, fmt.Errorf("%s has no running pod of %s", n.Name, app)
		}
	}
	return pods, nil
}

// Find looks up the pods' addresses.
func (a *App) Find() error {
	pods, err := a.list("web")
	if err == nil {
		a.pods = pods
	}
	return err
}

// Pod returns the name of the application's pod on a node.
func (a *App) Pod(n *Node) string { return a.pods[n.Name].Name }

// PodURL is where the probe at an address serves.
func PodURL(address string) string { return "http://" + net.JoinHostPort(address, "8080") }

// URLs returns where the pod on a node serves, in each family.
func (a *App) URLs(n *Node) (urls []string) {
	for _, ip := range a.pods[n.Name].Status.PodIPs {
		urls = append(urls, PodURL(ip.IP))
	}
	return urls
}

// Ask calls the pod on a node from its own host, so that it needs no API server.
func (a *App) Ask(n *Node, path string) (string, error) {
	return n.Fetch(PodURL(a.pods[n.Name].Status.PodIP) + path)
}

// Get has the pod on a node fetch a page.
func (a *App) Get(n *Node, page string) (string, error) {
	return a.Ask(n, "/get?url="+url.QueryEscape(page))
}

func (a *App) each(check func(*Node) error) error {
	var checks []func() error
	for _, n := range a.Nodes {
		checks = append(checks, func() error { return check(n) })
	}
	return All(checks...)
}

// All runs checks side by side.
func All(checks ...func() error) error {
	errs := make([]error, len(checks))
	var wg sync.WaitGroup
	for i, check := range checks {
		wg.Go(func() { errs[i] = check() })
	}
	wg.Wait()
	return errors.Join(errs...)
}

// Traffic checks that each pod reaches every other, with a reply of many full packets.
func (a *App) Traffic() error {
	return a.each(func(from *Node) error {
		for _, to := range a.Nodes {
			for _, pod := range a.URLs(to) {
				if name, err := a.Get(from, pod); err != nil || name != to.Name {
					return fmt.Errorf("the pod on %s asked the one on %s, and heard %q: %w", from.Name, to.Name, name, err)
				}
				if _, err := a.Get(from, pod+"/bulk"); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// Works checks Nodes' addresses, and DNS, Services, the API and exec in each node's pod.
func (a *App) Works() error {
	if err := a.Shown(); err != nil {
		return err
	}
	return a.each(func(n *Node) error {
		if _, err := a.Get(n, "http://web"); err != nil {
			return err
		}
		if _, err := a.Ask(n, "/api"); err != nil {
			return err
		}
		name, err := a.Admin.Try("rove", "kubectl", "exec", a.Pod(n), "--", "/probe", "name")
		if err == nil && name != n.Name {
			return fmt.Errorf("exec on %s reached %s", n.Name, name)
		}
		return err
	})
}

// Shown checks that each Node shows its address.
func (a *App) Shown() error {
	for _, n := range a.Nodes {
		node, err := a.Admin.API().CoreV1().Nodes().Get(context.Background(), n.Name, meta.GetOptions{})
		if err != nil {
			return err
		}
		if shown := kube.InternalIP(node).String(); shown != n.Address {
			return fmt.Errorf("the Node %s shows %s, not %s", n.Name, shown, n.Address)
		}
	}
	return nil
}

// Settled checks that the host-network pods have their nodes' addresses, so their probes are safe.
func (a *App) Settled() error {
	pods, err := a.list("exposed")
	for _, n := range a.Nodes {
		if ip := pods[n.Name].Status.PodIP; err == nil && ip != n.Address {
			return fmt.Errorf("the host-network pod on %s has %s, not %s", n.Name, ip, n.Address)
		}
	}
	return err
}

// Steady notes the PIDs of the nodes' containers, and of these programs. The function that it returns fails
// if any has changed.
func Steady(nodes []*Node, programs ...string) (check func()) {
	snapshot := func() map[string]string {
		pids := map[string]string{}
		for _, n := range nodes {
			pids[n.Name+" containers"] = fmt.Sprint(n.PIDs("/probe", "serve"), n.PIDs("/pause"))
			for _, program := range programs {
				pids[n.Name+" "+program] = fmt.Sprint(n.PIDs(program))
			}
		}
		return pids
	}
	before := snapshot()
	return func() {
		nodes[0].Helper()
		var changes []string
		after := snapshot()
		for _, key := range slices.Sorted(maps.Keys(before)) {
			if before[key] != after[key] {
				changes = append(changes, fmt.Sprintf("%s: %s, then %s", key, before[key], after[key]))
			}
		}
		if changes != nil {
			nodes[0].Fatalf("processes were restarted: %s", strings.Join(changes, "; "))
		}
	}
}
