package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/tls"
	"crypto/x509"
	"embed"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"testing"
	"time"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rove/internal/base/health"
	"rove/internal/builtin/manifests"
	"rove/test/lab"
	"rove/test/stage"
)

//go:embed testdata
var testdata embed.FS

const manifestsDir = stage.DataDir + "/server/manifests/"

// packed returns a chart in testdata as Helm packs one.
func packed(l *lab.Lab, chart string) string {
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	tarred := tar.NewWriter(zipped)
	l.Must(fs.WalkDir(testdata, "testdata/"+chart, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := testdata.ReadFile(path)
		return errors.Join(err, tarred.WriteHeader(&tar.Header{Name: path[len("testdata/"):], Mode: 0o644, Size: int64(len(text))}), errorOf(tarred.Write(text)))
	}))
	l.Must(errors.Join(tarred.Close(), zipped.Close()))
	return archive.String()
}

// listed returns a question to kubectl for says.
func listed(server *stage.Node, args ...string) func() (string, error) {
	return func() (string, error) {
		output, err := server.Try(append([]string{"rove", "kubectl", "get"}, args...)...)
		time.Sleep(300 * time.Millisecond) // each look starts a large program
		return "[" + output + "]", err
	}
}

// gone waits until kubectl lists nothing.
func gone(server *stage.Node, args ...string) {
	server.Helper()
	server.Eventually(fmt.Sprint(args, " to go"), says("[]", listed(server, append(args, "--ignore-not-found", "-o", "name")...)))
}

func fetch(n *stage.Node, url string) func() (string, error) {
	return func() (string, error) { return n.Fetch(url) }
}

func askUDP(n *stage.Node, address string) func() (string, error) {
	return func() (string, error) {
		conn, err := n.Dial(context.Background(), "udp", address)
		if err != nil {
			return "", err
		}
		defer conn.Close()
		answer := make([]byte, 64)
		_ = conn.SetDeadline(time.Now().Add(time.Second))
		fmt.Fprint(conn, "?")
		length, err := conn.Read(answer)
		return string(answer[:length]), err
	}
}

// throughIngress fetches a page of the shop over TLS, trusting only the chart's own certificate.
func throughIngress(server, client *stage.Node, address, path string) func() (string, error) {
	return func() (string, error) {
		secret, err := server.API().CoreV1().Secrets("shop").Get(context.Background(), "shop", meta.GetOptions{})
		if err != nil {
			return "", err
		}
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(secret.Data["tls.crt"])
		response, err := (&http.Client{Timeout: 2 * time.Second, Transport: &http.Transport{
			TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true,
			DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
				return client.Dial(ctx, "tcp", address+":443")
			},
		}}).Get("https://shop.lab.test" + path)
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		return string(body), err
	}
}

const shopYAML = `
apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata: {name: shop, namespace: kube-system}
spec:
  targetNamespace: shop
  createNamespace: true
  set: {node: agent}
  %s
`

func TestApplication(t *testing.T) {
	l := lab.New(t)
	const traefik = "docker.io/" + manifests.TraefikImage
	server := stage.NewNode(l, "server", "10.1.0.10").Give(traefik, "traefik").Start("server")
	agent := stage.NewNode(l, "agent", "10.1.0.20").Give(traefik, "traefik").Join("agent", server)
	client := stage.NewNode(l, "client", "10.1.0.99")
	server.Ready()
	agent.Ready()
	same(t, "what a cluster with no Ingress runs", server.Kubectl("get", "deployments,pods", "--all-namespaces", "-o", "name"), "")

	const stock = "/read?path=/data/stock"
	reached := func(path, want string) {
		l.Helper()
		for _, n := range []*stage.Node{server, agent} {
			client.Eventually("the LoadBalancer on "+n.Name, says(want, fetch(client, "http://"+n.Address+":8000"+path)))
			client.Eventually("the Ingress on "+n.Name, says(want, throughIngress(server, client, n.Address, path)))
		}
		server.Eventually("the Ingress's addresses", says("["+agent.Address+" "+server.Address+"]",
			listed(server, "ingress", "-n", "shop", "shop", "-o", "jsonpath={.status.loadBalancer.ingress[*].ip}")))
	}

	step(l, "a chart is installed", func(t *testing.T) {
		server.Write(manifestsDir+"shop.yaml", fmt.Sprintf(shopYAML, "chartContent: "+base64.StdEncoding.EncodeToString([]byte(packed(l, "shop")))))
		reached("/", "from-the-chart")
		client.Eventually("UDP", says("from-the-chart", askUDP(client, server.Address+":8000")))
		l.Must(errorOf(client.Fetch("http://" + agent.Address + ":8000/write?path=/data/stock&text=seventeen")))
		same(t, "the volume's folder", agent.Run("sh", "-c", "cat "+stage.DataDir+"/storage/pvc-*_shop_data-shop-0/stock"), "seventeen")
	})

	step(l, "a power cut", func(*testing.T) {
		agent.Crash()
		agent.PowerOn("lan", "10.1.0.20").Ready()
		reached(stock, "seventeen")
	})

	step(l, "a move", func(t *testing.T) {
		stage.Moves{server: "10.1.0.11", agent: "10.1.0.21"}.Running()
		reached(stock, "seventeen")
		has(t, fetched(server, "http://127.0.0.1:6446/metrics"), "rove_moves_total 1", `rove_link_up{peer="agent"} 1`, `rove_certificate_expiry_seconds{name="api"}`)
	})

	step(l, "an upgrade", func(*testing.T) {
		// The upgrade comes from a repository, and a HelmChartConfig then has the last word.
		client.Write("/var/tmp/repo/shop.tgz", packed(l, "shop"))
		client.Write("/var/tmp/repo/index.yaml", "apiVersion: v1\nentries: {shop: [{apiVersion: v2, name: shop, version: 1.0.0, urls: [shop.tgz]}]}")
		server.Write(manifestsDir+"shop.yaml", fmt.Sprintf(shopYAML, "chart: shop\n  repo: http://10.1.0.99\n  valuesContent: 'greeting: upgraded'"))
		server.Reports(health.Chart, "10.1.0.99")
		client.Host.Start("busybox", "httpd", "-f", "-h", "/var/tmp/repo")
		reached("/", "upgraded")
		server.Apply("{apiVersion: helm.cattle.io/v1, kind: HelmChartConfig, metadata: {name: shop, namespace: kube-system}, spec: {values: {greeting: configured}}}")
		reached("/", "configured")
		reached(stock, "seventeen")
	})

	step(l, "a chart repeats a variable", func(*testing.T) {
		const twice = "{apiVersion: helm.cattle.io/v1, kind: HelmChart, metadata: {name: twice}, spec: {chartContent: %s, serverSide: %q}}"
		content := base64.StdEncoding.EncodeToString([]byte(packed(l, "twice")))
		server.Apply(fmt.Sprintf(twice, content, "auto"))
		server.Reports(health.Chart, `set serverSide: "false"`)
		server.Apply(fmt.Sprintf(twice, content, "false"))
		server.Eventually("the Deployment", says("[MODE MODE]", listed(server, "deployment", "twice", "-o", "jsonpath={..env[*].name}")))
	})

	step(l, "Ingress is handed over to a chart", func(t *testing.T) {
		checkHandover(t, server, client, agent.Address)
		reached(stock, "seventeen")
	})

	step(l, "the chart is deleted", func(t *testing.T) {
		server.Run("rm", manifestsDir+"shop.yaml")
		server.Kubectl("delete", "helmchart", "-n", "kube-system", "shop")
		gone(server, "statefulsets,services,ingresses,secrets,pods", "-n", "shop")
		server.Kubectl("delete", "pvc", "-n", "shop", "--all")
		gone(server, "pv")
		same(t, "volumes' folders", agent.Run("ls", stage.DataDir+"/storage"), "")
	})
}

func fetched(n *stage.Node, url string) string {
	n.Helper()
	page, err := n.Fetch(url)
	n.Must(err)
	return page
}
