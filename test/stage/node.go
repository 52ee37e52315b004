// Package stage runs the built rove on lab hosts, as a user would, and looks at the result.
package stage

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	oci "github.com/opencontainers/image-spec/specs-go/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"rove/internal/base/health"
	"rove/internal/host/cri"
	"rove/internal/node/adminapi"
	"rove/internal/store/datastore"
	"rove/test/lab"
)

// Where rove keeps things by default.
const (
	DataDir    = "/var/lib/rove"
	Kubeconfig = "/etc/rove/kubeconfig.yaml"
)

// Image is the image that every node is given.
const Image = "lab.test/probe:1"

// Archive returns the probe program as an image of this name.
func Archive(name string) ([]byte, error) { return archiveOf(name, lab.Bin(), runtime.GOARCH) }

// archiveOf is Archive for the probe that is in a folder.
func archiveOf(name, folder, arch string) ([]byte, error) {
	program, err := os.ReadFile(filepath.Join(folder, "probe"))
	if err != nil {
		return nil, err
	}
	return cri.Image{
		Name: name, Arch: arch, Config: oci.ImageConfig{Entrypoint: []string{"/probe"}}, Programs: map[string][]byte{"probe": program},
	}.Archive()
}

var archive = sync.OnceValues(func() ([]byte, error) { return Archive(Image) })

// Node is a host that runs rove.
type Node struct {
	*lab.Host
	// Args is the command line after "rove", and Env goes before it.
	Args, Env []string
	Process   *lab.Process
	// Address is the one that the node is expected to choose.
	Address string

	api        kubernetes.Interface
	kubeconfig string
}

// NewNode boots a host with the probe's image on its disk. If an address is given, it is on the switch "lan".
func NewNode(l *lab.Lab, name, address string) *Node {
	l.Helper()
	n := &Node{Host: l.Host(name)}
	image, err := archive()
	l.Must(err)
	n.Write(DataDir+"/agent/images/probe.tar", string(image))
	if address != "" {
		n.Connect("lan", address)
	}
	return n
}

// Connect gives the node the interface eth0 on a switch, with an address in a /24 whose gateway is the first.
func (n *Node) Connect(lan, address string) *Node {
	n.Helper()
	n.Plug("eth0", lan, "")
	n.Move(address)
	return n
}

// Move gives eth0 another address.
func (n *Node) Move(address string) {
	n.Helper()
	n.Renumber("eth0", address+"/24", lab.Gateway(address+"/24"))
	n.Address = address
}

// MoveTo plugs eth0 into another switch, with an address there.
func (n *Node) MoveTo(lan, address string) {
	n.Helper()
	n.Patch("eth0", lan)
	n.Move(address)
}

// PowerOn boots a crashed node at an address, and starts rove as before.
func (n *Node) PowerOn(lan, address string) *Node {
	n.Helper()
	n.Boot()
	return n.Connect(lan, address).Start()
}

// Start starts rove, with the last arguments if none are given.
func (n *Node) Start(args ...string) *Node {
	n.Helper()
	if len(args) > 0 {
		n.Args = args
	}
	n.Process, n.api = n.Host.Start(slices.Concat(n.Env, []string{"rove"}, n.Args)...), nil
	return n
}

// Join starts rove in a role, with a server's address and token.
func (n *Node) Join(role string, server *Node, args ...string) *Node {
	n.Helper()
	return n.Start(append([]string{role, "--server", "https://" + net.JoinHostPort(server.Address, "6443"), "--token", server.Token()}, args...)...)
}

// Stop stops rove, which has to go quietly.
func (n *Node) Stop() {
	n.Helper()
	if status := n.Process.End(syscall.SIGTERM); status != 0 {
		n.Fatalf("%s: rove stopped with status %d:\n%s", n.Name, status, n.Process.Output())
	}
}

// Fails waits for rove to exit with this status, having said each of these things.
func (n *Node) Fails(status int, says ...string) {
	n.Helper()
	got := n.Process.Wait()
	if output := n.Process.Output(); got != status || slices.ContainsFunc(says, func(s string) bool { return !strings.Contains(output, s) }) {
		n.Fatalf("%s: want status %d and %q, got status %d and:\n%s", n.Name, status, says, got, output)
	}
}

// Token returns a server's token.
func (n *Node) Token() string {
	n.Helper()
	n.Eventually(n.Name+"'s token", func() error { _, err := os.Stat(n.Disk(DataDir + "/server/token")); return err })
	text, err := os.ReadFile(n.Disk(DataDir + "/server/token"))
	n.Must(err)
	return strings.TrimSpace(string(text))
}

// Status returns what rove status says.
func (n *Node) Status() (s adminapi.Status, err error) {
	if n.Process != nil && n.Process.Exited() {
		n.Fatalf("%s: rove has exited:\n%s", n.Name, n.Process.Output())
	}
	output, runErr := n.Try("rove", "status", "-o", "json")
	if json.Unmarshal([]byte(output), &s) != nil {
		return s, fmt.Errorf("status said %q: %w", output, runErr)
	}
	return s, nil
}

// Until waits for a status that holds, and returns it.
func (n *Node) Until(what string, holds func(adminapi.Status) bool) (s adminapi.Status) {
	n.Helper()
	n.Eventually(n.Name+" "+what, func() (err error) {
		if s, err = n.Status(); err == nil && !holds(s) {
			time.Sleep(200 * time.Millisecond) // each look starts a large program
			text, _ := json.Marshal(s)
			return fmt.Errorf("%s", text)
		}
		return err
	})
	return s
}

// Ready waits until the node can run pods.
func (n *Node) Ready() *Node {
	n.Helper()
	n.Until("to be ready", func(s adminapi.Status) bool { return s.Ready })
	return n
}

// Reports waits for a condition whose message or remedy has this text.
func (n *Node) Reports(code health.Code, text string) {
	n.Helper()
	n.Until(fmt.Sprintf("to report %s with %q", code, text), func(s adminapi.Status) bool {
		return slices.ContainsFunc(s.Conditions, func(c health.Condition) bool {
			return c.Code == code && strings.Contains(c.Message+" "+c.Remedy, text)
		})
	})
}

// Voters waits until a server sees exactly these voters, all reachable, and returns their IDs by name.
func (n *Node) Voters(names ...string) (ids map[string]string) {
	n.Helper()
	n.Until(fmt.Sprint("to see the voters ", names), func(s adminapi.Status) bool {
		if ids = map[string]string{}; s.Datastore == nil || !s.Datastore.Quorum || len(s.Datastore.Members) != len(names) {
			return false
		}
		for _, m := range s.Datastore.Members {
			if m.State == datastore.Voter && m.Reachable && slices.Contains(names, m.Name) {
				ids[m.Name] = m.ID
			}
		}
		return len(ids) == len(names)
	})
	return ids
}

// Kubectl runs rove kubectl.
func (n *Node) Kubectl(args ...string) string {
	n.Helper()
	return n.Run(append([]string{"rove", "kubectl"}, args...)...)
}

// Apply applies YAML.
func (n *Node) Apply(yaml string) {
	n.Helper()
	_, err := n.Feed(yaml, "rove", "kubectl", "apply", "--validate=false", "-f", "-")
	n.Must(err)
}

// API returns a client with a server's admin kubeconfig. It soon gives up on a call, which suits polling.
func (n *Node) API() kubernetes.Interface {
	n.Helper()
	kubeconfig, err := os.ReadFile(n.Disk(Kubeconfig))
	n.Must(err)
	if n.api == nil || string(kubeconfig) != n.kubeconfig { // as after a renewal
		n.api, n.kubeconfig = n.Client(string(kubeconfig), ""), string(kubeconfig)
	}
	return n.api
}

// Client returns a client that calls from this host, with a kubeconfig and perhaps another server than that names.
func (n *Node) Client(kubeconfig, server string) kubernetes.Interface {
	n.Helper()
	return n.client(kubeconfig, server, 2*time.Second)
}

// PatientClient is Client with no time limit, for watches and for calls that are made only once.
func (n *Node) PatientClient(kubeconfig, server string) kubernetes.Interface {
	n.Helper()
	return n.client(kubeconfig, server, 0)
}

// PatientAPI is API for a call that is made only once.
func (n *Node) PatientAPI() kubernetes.Interface {
	n.Helper()
	return n.client(n.Read(Kubeconfig), "", time.Minute)
}

func (n *Node) client(kubeconfig, server string, timeout time.Duration) kubernetes.Interface {
	n.Helper()
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(kubeconfig))
	n.Must(err)
	if server != "" {
		config.Host = server
	}
	config.Dial, config.Timeout, config.QPS, config.WarningHandler = n.Dial, timeout, -1, rest.NoWarnings{}
	client, err := kubernetes.NewForConfig(config)
	n.Must(err)
	return client
}

// NodeNames returns the names of the Nodes.
func (n *Node) NodeNames() (names []string, err error) {
	list, err := n.API().CoreV1().Nodes().List(context.Background(), meta.ListOptions{})
	for _, node := range list.Items {
		names = append(names, node.Name)
	}
	return names, err
}

// PodAddress returns the address of a pod in the default namespace.
func (n *Node) PodAddress(name string) (string, error) {
	pod, err := n.API().CoreV1().Pods("default").Get(context.Background(), name, meta.GetOptions{})
	if err != nil {
		return "", err
	}
	if pod.Status.PodIP == "" {
		return "", fmt.Errorf("the pod %s has no address: %+v", name, pod.Status)
	}
	return pod.Status.PodIP, nil
}

// Fetch returns the body of a page, fetched from this host.
func (n *Node) Fetch(url string) (string, error) { return n.FetchWithin(2*time.Second, url) }

// FetchWithin is Fetch with another time limit.
func (n *Node) FetchWithin(limit time.Duration, url string) (string, error) {
	client := http.Client{Timeout: limit, Transport: &http.Transport{DialContext: n.Dial, DisableKeepAlives: true}}
	response, err := client.Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s from %s: %s", url, n.Name, body)
	}
	return string(body), err
}
