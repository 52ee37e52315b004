package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rove/internal/base/health"
	"rove/test/lab"
	"rove/test/stage"
)

// muteKubeletYAML refuses the kubelet of the node "agent" its reports, as if the first were slow to arrive.
// It also refuses a ConfigMap, which shows when it is in force.
const muteKubeletYAML = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: mute}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: ["*"], resources: [nodes/status, configmaps]}]}
  validations: [{expression: "request.userInfo.username != 'system:node:agent' && request.name != 'canary'"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: mute}
spec: {policyName: mute, validationActions: [Deny]}
`

// The pod stands for one that the name's last holder has left.
func TestPodThatPrecedesItsNode(t *testing.T) {
	l := lab.New(t)
	server := stage.NewNode(l, "server", "10.1.0.10").Start("server", "--disable-agent", "--disable", "metrics-server").Ready()
	server.Apply(muteKubeletYAML)
	server.Eventually("the policy to be in force", func() error {
		if _, err := server.Try("rove", "kubectl", "create", "configmap", "canary", "--dry-run=server"); err == nil {
			return errors.New("it refuses nothing")
		}
		return nil
	})
	server.Eventually("the pod to be taken", func() error {
		return errorOf(server.Feed(`{apiVersion: v1, kind: Pod, metadata: {name: early}, spec: {nodeName: agent, automountServiceAccountToken: false, containers: [
			{name: it, image: "lab.test/probe:1", args: [serve, ":8080"], resources: {requests: {cpu: 10m, memory: 10Mi, ephemeral-storage: 1Mi}}}]}}`,
			"rove", "kubectl", "apply", "-f", "-"))
	})
	agent := stage.NewNode(l, "agent", "10.1.0.20").Join("agent", server)
	var verdict string
	server.Eventually("the kubelet's verdict", func() error {
		verdict = server.Kubectl("get", "pod", "early", "-o", "jsonpath={.status.phase} {.status.message}")
		if strings.HasPrefix(verdict, "Pending") {
			return fmt.Errorf("it is %s", verdict)
		}
		return nil
	})
	has(t, verdict, "Running")
	same(t, "what the kubelet has reported", server.Kubectl("get", "node", "agent", "-o", "jsonpath={.status.nodeInfo.kubeletVersion}"), "")
	server.Kubectl("delete", "validatingadmissionpolicybinding", "mute")
	agent.Ready()
}

// manyPolicies returns so many NetworkPolicies, each of which lets every pod reach every other on one port, from 8080 up.
func manyPolicies(count int) string {
	var all strings.Builder
	for i := range count {
		fmt.Fprintf(&all, "---\n{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: p%d}, "+
			"spec: {podSelector: {}, ingress: [{from: [{podSelector: {}}], ports: [{port: %d}]}]}}\n", i, 8080+i)
	}
	return all.String()
}

func policyTable(n *stage.Node) func() (string, error) {
	return outputOf(n, "nft", "list", "table", "inet", "rove-policy")
}

func TestLoneServerUnderStrain(t *testing.T) {
	l := lab.New(t)
	n := stage.NewNode(l, "solo", "10.1.0.10").Start("server", "--disable", "metrics-server").Ready()

	step(l, "pods start under policies, whose rules come back", func(*testing.T) {
		n.Apply(manyPolicies(5))
		runPods(n, n.API(), 2)
		n.Eventually("a set of both pods", says("ip daddr @pods0 ip saddr @pods0 tcp dport 8084 return", policyTable(n)))
		n.Run("nft", "delete", "table", "inet", "rove-policy")
		n.Eventually("the table to be back", says("tcp dport 8084 return", policyTable(n)))
	})

	step(l, "idle connections shut nobody out", func(*testing.T) {
		for i := range 300 {
			conn, err := n.Dial(context.Background(), "tcp", "127.0.0.1:6443")
			if err != nil {
				l.Fatalf("connection %d: %v", i, err)
			}
			defer conn.Close()
		}
		n.Reports(health.PortFlooded, "from 127.0.0.1")
		n.Kubectl("get", "nodes")
	})

	step(l, "an outage is no move", func(t *testing.T) {
		events := listed(n, "events", "--field-selector", "involvedObject.kind=Node", "-o", "jsonpath={..reason}")
		n.Unplug("eth0")
		n.Reports(health.NoNetwork, "on which it was 10.1.0.10")
		n.Eventually("the Event of the outage", says("NetworkLost", events))
		n.Connect("lan", "10.1.0.10")
		n.Eventually("the Event of its end", says("NetworkFound", events))
		reasons, err := events()
		n.Must(err)
		same(t, "word of a move", strings.Contains(reasons+n.Process.Output(), "Moved"), false)
	})
}

// Processor time is that of rove's own process, and of the nft that it runs.
func BenchmarkPoliciesAndServices(b *testing.B) {
	f, l := figures{}, lab.New(b)
	for i := 0; b.Loop(); i++ {
		n := stage.NewNode(l, fmt.Sprint("solo", i), "10.1.0.10").Start("server", "--disable", "metrics-server").Ready()
		api := n.PatientAPI()
		cost := func(work func()) time.Duration {
			before := n.ProcessCPU(n.Process.PID())
			work()
			return n.ProcessCPU(n.Process.PID()) - before
		}
		runPods(n, api, 20)
		n.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: waiting}, spec: {volumes: [{name: v, configMap: {name: absent}}],
			containers: [{name: it, image: "lab.test/probe:1", volumeMounts: [{name: v, mountPath: /v}]}]}}`)
		for _, count := range []int{50, 500} {
			n.Apply(manyPolicies(count))
			n.Eventually("the last policy", says(fmt.Sprint("dport ", 8080+count-1), policyTable(n)))
			// A copy under another name loads as the table does, and lets the same packets pass.
			table, err := policyTable(n)()
			n.Must(err)
			n.Write("/run/copy.nft", strings.ReplaceAll(table, "rove-policy", "copy"))
			began := time.Now()
			n.Run("nft", "-f", "/run/copy.nft")
			f.add(fmt.Sprint("load-", count), time.Since(began))
			n.Run("nft", "delete", "table", "inet", "copy")
		}
		const idle = 35 * time.Second
		f.note("idle-%", 100*cost(func() { time.Sleep(idle) }).Seconds()/idle.Seconds())

		for _, count := range []int{100, 900} {
			took := cost(func() {
				for j := range count {
					service := &core.Service{ObjectMeta: meta.ObjectMeta{Name: fmt.Sprint("s", count, "-", j)}}
					service.Spec = core.ServiceSpec{Selector: map[string]string{"app": "none"}, Ports: []core.ServicePort{{Port: 80}}}
					n.Must(errorOf(api.CoreV1().Services("default").Create(context.Background(), service, meta.CreateOptions{})))
				}
			})
			f.note(fmt.Sprint("each-of-", count, "-services-ms"), 1000*took.Seconds()/float64(count))
		}
		n.Crash()
	}
	f.report(b)
}

// The node grows to a tenth of its size, and then to all of it. Figures are those of rove's own process.
func BenchmarkFullNode(b *testing.B) {
	f, l := figures{}, lab.New(b)
	for i := 0; b.Loop(); i++ {
		n := stage.NewNode(l, fmt.Sprint("solo", i), "10.1.0.10").Start("server", "--disable", "metrics-server").Ready()
		api, pid := n.PatientAPI(), n.Process.PID()
		for _, size := range []struct {
			name          string
			pods, objects int
		}{{"tenth", 11, 2000}, {"full", 99, 18000}} {
			began := time.Now()
			runPods(n, api, size.pods)
			f.add(size.name+"-pods", time.Since(began))
			writeRate(l, api, size.objects)
			f.note(size.name+"-cpu-so-far-ms", float64(n.ProcessCPU(pid).Milliseconds()))

			const idle = 20 * time.Second
			before := n.ProcessCPU(pid)
			time.Sleep(idle)
			f.note(size.name+"-idle-%", 100*(n.ProcessCPU(pid)-before).Seconds()/idle.Seconds())
			f.note(size.name+"-anonymous-MiB", n.Memory()["rove"].Anonymous)
		}
		n.Ready().Crash()
	}
	f.report(b)
}
