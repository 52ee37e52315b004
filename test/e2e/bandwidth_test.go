package e2e

import (
	"strings"
	"testing"

	"rove/test/lab"
	"rove/test/stage"
)

func TestLongBandwidth(t *testing.T) {
	n := stage.NewNode(lab.New(t), "solo", "10.1.0.10").Start("server", "--disable", "metrics-server").Ready()
	n.Apply(stage.ReaderYAML)
	n.Kubectl("run", "limited", "--image", stage.Image, "--annotations", "kubernetes.io/ingress-bandwidth=20M", "--annotations", "kubernetes.io/egress-bandwidth=30M", "serve", ":8080")
	n.Eventually("the pod to reach the API", says("kubernetes", func() (string, error) {
		address, err := n.PodAddress("limited")
		if err != nil {
			return "", err
		}
		return n.Fetch(stage.PodURL(address) + "/api")
	}))
	queues := n.Run("tc", "qdisc", "show")
	has(t, queues, "rate 20Mbit", "rate 30Mbit")
	t.Log(queues)
	n.Kubectl("delete", "pod", "limited")
	n.Eventually("the pod's devices to go", says("gone", func() (string, error) {
		left, err := n.Try("tc", "qdisc", "show")
		if !strings.Contains(left, "tbf") {
			left = "gone"
		}
		return left, err
	}))
}
