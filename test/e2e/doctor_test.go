package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"rove/internal/base/clock"
	"rove/internal/base/health"
	"rove/internal/cli/doctor"
	"rove/internal/mesh/wireguard/plan"
	"rove/test/lab"
	"rove/test/stage"
)

const clockFile = "/etc/clock-offset"

// withClock lets the test falsify the date that a node's rove sees, by writing clockFile.
func withClock(n *stage.Node) *stage.Node {
	n.Env = append(n.Env, clock.Variable+"="+clockFile)
	return n
}

// finds waits until the doctor has exactly these codes, and returns its report as a person would see it.
func finds(n *stage.Node, codes ...health.Code) (text string) {
	n.Helper()
	n.Eventually(fmt.Sprint("the doctor to find ", codes), func() error {
		output, _ := n.Try("rove", "doctor", "-o", "json")
		var report doctor.Report
		var found []health.Code
		err := json.Unmarshal([]byte(output), &report)
		for _, f := range report.Findings {
			if found = append(found, f.Code); f.Cause == "" || f.Remedy == "" {
				n.Fatalf("a finding lacks a part: %+v", f)
			}
		}
		if err != nil || !slices.Equal(found, codes) {
			return errors.Join(err, errors.New(output))
		}
		// This is another look, and a node that is still settling may show it something else.
		if text, err = n.Try("rove", "doctor"); (err == nil) != (len(codes) == 0) {
			return errors.Join(err, fmt.Errorf("the exit status does not fit these findings: %s", text))
		}
		return nil
	})
	return text
}

func TestDoctor(t *testing.T) {
	l := lab.New(t)
	router := stage.Routed(l)
	server := stage.NewNode(l, "server", "10.1.0.10").Start("server", "--token", sharedSecret, "--tls-san", "api.lab.test")
	agent := withClock(stage.NewNode(l, "agent", "").Connect("net2", "10.2.0.20")).Join("agent", server)
	agent.Plug("docker0", "containers", "172.17.0.1/16")
	server.Ready()
	agent.Ready()

	step(l, "a healthy node", func(t *testing.T) {
		has(t, finds(agent), "10.2.0.20 on eth0", "172.17.0.1 on docker0: its interface leads to containers", "6443/tcp answers", "MTU 1450")
	})

	drop := func(rule string) { onPath(router, "forward", rule) }

	step(l, "a blocked port", func(t *testing.T) {
		drop("udp dport 6443 drop")
		has(t, finds(agent, doctor.PortBlocked), "6443/udp is blocked between here and server")
	})

	step(l, "VXLAN's port is blocked, which pods get around", func(t *testing.T) {
		drop("udp dport 8472 drop")
		goes(server, agent, plan.Direct)
		has(t, finds(agent), "WireGuard answers")
	})

	step(l, "an MTU black hole", func(t *testing.T) {
		drop("meta l4proto udp meta length > 1400 drop")
		goes(server, agent, "")
		has(t, finds(server, doctor.MTUBlackHole), "packets over 1350 bytes vanish on the way to pods on agent", "by 100")
		drop("")
	})

	step(l, "clock skew", func(t *testing.T) {
		agent.Write(clockFile, "90s")
		has(t, finds(server, doctor.ClockSkew), "the clock of agent is 1m30s ahead of this one")
		agent.Write(clockFile, "0s")
	})

	step(l, "a stale address", func(t *testing.T) {
		server.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: stale}, spec: {nodeName: agent, containers: [
		{name: it, image: "lab.test/probe:1", args: [serve, ":8080"], env: [{name: HOST, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}]}]}}`)
		server.Kubectl("wait", "--for=condition=Ready", "--timeout=100s", "pod/stale")
		agent.Move("10.2.0.21")
		has(t, finds(agent, doctor.StaleAddress), "default/stale has this host's former address 10.2.0.20 in HOST")
		server.Kubectl("delete", "pod", "stale", "--now")
	})

	step(l, "a kubeconfig", func(t *testing.T) {
		has(t, server.Run("rove", "kubeconfig"), "server: https://api.lab.test:6443", "client-key-data")
		refused(t, errorOf(server.Try("rove", "kubeconfig", "--server", "other.lab.test")), "--tls-san other.lab.test")
		l.Must(errorOf(stage.Write(agent.PatientClient(server.Run("rove", "kubeconfig", "--server", server.Address), ""))))
	})

	step(l, "a bundle", func(t *testing.T) {
		server.Eventually("a bundle, with nothing found after the move", func() error {
			return errorOf(server.Try("sh", "-c", `rm -f "$0" && rove doctor --bundle "$0"`, "/var/tmp/bundle.tgz"))
		})
		bundle := server.Run("tar", "xzOf", "/var/tmp/bundle.tgz")
		has(t, bundle, "component started", "table inet rove", `"findings"`)
		if strings.Contains(bundle, sharedSecret) || strings.Contains(bundle, "PRIVATE KEY") {
			t.Fatal("the bundle holds a secret")
		}
	})

	step(l, "a stopped server", func(t *testing.T) {
		server.Stop()
		has(t, finds(agent, doctor.Unreachable, health.NoServer), "server does not answer at 10.1.0.10")
		files := func() string { return server.Run("find", stage.DataDir, "/etc/rove", "-printf", "%p %T@\n") }
		before := files()
		has(t, finds(server, doctor.NotRunning), "10.1.0.10 on eth0", "agent at 10.2.0.21: 6443/udp answers")
		same(t, "the files after a look", files(), before)
	})
}
