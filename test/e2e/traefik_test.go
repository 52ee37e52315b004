package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/builtin/manifests"
	"rove/internal/builtin/traefik"
	"rove/test/lab"
	"rove/test/stage"
)

const traefikFile = stage.DataDir + "/server/static/" + traefik.ChartFile

// visit fetches a URL from port 80 of an address, on a new connection.
func visit(client *stage.Node, address, url string) func() (string, error) {
	browser := &http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return client.Dial(ctx, "tcp", address+":80")
		},
	}}
	return func() (string, error) {
		response, err := browser.Get(url)
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if response.StatusCode != http.StatusOK {
			return "", fmt.Errorf("%s: %s", response.Status, body)
		}
		return string(body), err
	}
}

// keepVisiting calls until the function that it returns is called, which fails if any call did.
func keepVisiting(t *testing.T, call func() (string, error)) (verify func()) {
	ctx, stop := context.WithCancel(t.Context())
	var visitor sync.WaitGroup
	var results []error
	visitor.Go(func() {
		for observe.Sleep(ctx, 50*time.Millisecond) {
			results = append(results, errorOf(call()))
		}
	})
	return func() {
		t.Helper()
		stop()
		visitor.Wait()
		if err := errors.Join(results...); err != nil || len(results) == 0 {
			t.Fatalf("of %d requests, these failed: %v", len(results), err)
		}
		t.Logf("all %d requests were served", len(results))
	}
}

func configureTraefik(server *stage.Node, values string) {
	server.Helper()
	server.Apply("{apiVersion: helm.cattle.io/v1, kind: HelmChartConfig, metadata: {name: traefik, namespace: kube-system}, spec: {values: " + values + "}}")
}

// handOver has a chart replace the built-in Traefik, and fails if a request is lost or the Service is another afterwards.
func handOver(t *testing.T, server *stage.Node, call func() (string, error), begin func()) {
	service := func() string {
		return server.Kubectl("get", "service", "-n", "kube-system", "traefik", "-o", "jsonpath={.metadata.uid} {.spec.clusterIP} {.spec.ports[*].nodePort}")
	}
	before := service()
	server.Eventually("the Ingress", func() error { return errorOf(call()) })
	verify := keepVisiting(t, call)
	begin()
	gone(server, "clusterrole", "rove:traefik")
	gone(server, "pods", "-n", "kube-system", "-l", "app.kubernetes.io/name=traefik,!helm.sh/chart")
	verify()
	same(t, "the Service", service(), before)
	same(t, "what is still marked as rove's", server.Kubectl("get", "services,serviceaccounts,ingressclasses", "-n", "kube-system", "-l", "rove/builtin,helm.sh/chart", "-o", "name"), "")
}

// checkHandover uses a small chart of our own, and the shop's Ingress.
func checkHandover(t *testing.T, server, client *stage.Node, address string) {
	server.Apply(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: gates.lab.test}, spec: {group: lab.test, scope: Cluster,
		names: {kind: Gate, plural: gates}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, description: mine}}}]}}`)
	server.Write(traefikFile, packed(server.Lab, "traefik"))
	_, tag, _ := strings.Cut(manifests.TraefikImage, ":")
	handOver(t, server, visit(client, address, "http://shop.lab.test/"), func() { configureTraefik(server, "{image: {tag: "+tag+"}}") })
	same(t, "the CRDs", server.Kubectl("get", "crd", "gates.lab.test", "routes.lab.test", "-o", "jsonpath={..openAPIV3Schema.description}"), "mine from-the-chart")
}

const webIngress = `
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web}
spec: {rules: [{host: ingress.lab.test, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}]}
`

const webRoutes = `
apiVersion: traefik.io/v1alpha1
kind: Middleware
metadata: {name: stamp}
spec: {headers: {customRequestHeaders: {X-Stamp: by-the-middleware}}}
---
apiVersion: traefik.io/v1alpha1
kind: IngressRoute
metadata: {name: web}
spec:
  entryPoints: [web]
  routes: [{kind: Rule, match: 'Host("route.lab.test")', middlewares: [{name: stamp}], services: [{name: web, port: 80}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: web}
spec:
  parentRefs: [{name: traefik-gateway, namespace: kube-system}]
  hostnames: [gateway.lab.test]
  rules: [{backendRefs: [{name: web, port: 80}]}]
`

func TestUpstreamTraefikChart(t *testing.T) {
	l := lab.New(t)
	chart, err := os.ReadFile(filepath.Join(lab.Bin(), "traefik-"+traefik.ChartVersion+".tgz"))
	l.Must(err)
	server := stage.NewNode(l, "server", "10.1.0.10").Give("docker.io/"+manifests.TraefikImage, "traefik").Start("server", "--disable", "metrics-server").Ready()
	client := stage.NewNode(l, "client", "10.1.0.99")
	stage.Deploy(server)
	server.Apply(webIngress)
	ingress := visit(client, server.Address, "http://ingress.lab.test/")
	client.Eventually("the built-in Traefik", says("server", ingress))

	step(l, "the hand-over waits for a chart that cannot be had", func(t *testing.T) {
		server.Kubectl("patch", "service", "-n", "kube-system", "traefik", "-p", `{"spec": {"internalTrafficPolicy": "Local"}}`)
		handOver(t, server, ingress, func() {
			configureTraefik(server, "{providers: {kubernetesGateway: {enabled: true}}, gateway: {listeners: {web: {namespacePolicy: {from: All}}}}}")
			server.Reports(health.Chart, "kube-system/traefik")
			server.Write(traefikFile, string(chart))
		})
		same(t, "the user's edit", server.Kubectl("get", "service", "-n", "kube-system", "traefik", "-o", "jsonpath={.spec.internalTrafficPolicy}"), "Local")
		t.Log("the release's Secret has", len(server.Kubectl("get", "secret", "-n", "kube-system", "sh.helm.release.v1.traefik.v1", "-o", "jsonpath={.data.release}"))*3/4, "bytes")
	})

	step(l, "its own kinds and the Gateway API", func(*testing.T) {
		server.Apply(webRoutes)
		client.Eventually("the IngressRoute", says("by-the-middleware", visit(client, server.Address, "http://route.lab.test/header?name=X-Stamp")))
		client.Eventually("the HTTPRoute", says("server", visit(client, server.Address, "http://gateway.lab.test/")))
	})

	step(l, "it is disabled, and comes back by the setting", func(t *testing.T) {
		server.Stop()
		server.Start("server", "--disable", "metrics-server,traefik").Ready()
		gone(server, "helmchart/traefik", "deployment/traefik", "service/traefik", "ingressclass/traefik", "-n", "kube-system")
		has(t, server.Kubectl("get", "ingressroutes,httproutes", "-o", "name"), "ingressroute.traefik.io/web", "httproute.gateway.networking.k8s.io/web")
		server.Kubectl("delete", "helmchartconfig", "-n", "kube-system", "traefik")
		server.Stop()
		server.Start("server", "--disable", "metrics-server", "--traefik-chart").Ready()
		client.Eventually("the IngressRoute", says("server", visit(client, server.Address, "http://route.lab.test/")))
	})
}
