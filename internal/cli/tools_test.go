package cli

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
)

func TestKubectlOnAnAgentSaysWhereToGo(t *testing.T) {
	t.Setenv("KUBECONFIG", "")
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	home := clientcmd.RecommendedHomeFile
	defer func() { clientcmd.RecommendedHomeFile = home }()
	clientcmd.RecommendedHomeFile = "/absent"
	n := stoppedNode(t)
	n.write("node/membership.json", "{}")
	for line, refused := range map[string]bool{
		"get nodes": true, "-n x exec p -- ls --help": true, "version": true,
		"": false, "version --client": false, "get --help": false, "config set a b": false, "get nodes --kubeconfig=f": false,
		"create ns a --dry-run=client": false, "my-plugin": false,
	} {
		if err := checkKubectlHasCluster(n.dir, strings.Fields(line)); strings.Contains(fmt.Sprint(err), "this node is an agent") != refused {
			t.Errorf("kubectl %s: got %v", line, err)
		}
	}
}
