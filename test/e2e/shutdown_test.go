package e2e

import (
	"fmt"
	"strings"

	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"rove/test/stage"
)

// leaveTakerPod has a container that needs time and DNS in order to stop well, and one that never stops by itself.
const leaveTakerPod = `
apiVersion: v1
kind: Pod
metadata: {name: leave-taker-%[1]s}
spec:
  nodeName: %[1]s
  terminationGracePeriodSeconds: 5
  volumes: [{name: notes, hostPath: {path: %[2]s, type: DirectoryOrCreate}}]
  containers:
  - name: polite
    image: lab.test/shell:1
    volumeMounts: [{name: notes, mountPath: /notes}]
    lifecycle: {preStop: {exec: {command: [sh, -c, echo hook >>/notes/log]}}}
    args:
    - |
      trap 'echo signal >>/notes/log; sleep 1; timeout 2 nslookup -type=a kubernetes.default.svc.cluster.local && echo dns >>/notes/log; exit' TERM
      : >/notes/log
      /bin/sleep 3600 & wait
  - {name: deaf, image: "lab.test/shell:1", args: [exec /bin/sleep 3600]}
`

// withShell gives a node that has not started the image of that pod.
func withShell(n *stage.Node) *stage.Node {
	n.Helper()
	stage.NewRecipe(n.Lab, "lab.test/shell:1", oci.ImageConfig{Entrypoint: []string{"sh", "-c"}}).Shell().To(n)
	return n
}

// leaveTaker runs the pod on a node. The function that it returns is for after a shutdown. It wants the pod to have
// noted these words, and nothing to be left that an init system would wait for.
func leaveTaker(server, n *stage.Node) (parted func(notes string)) {
	n.Helper()
	const folder = "/var/log/notes"
	server.Apply(fmt.Sprintf(leaveTakerPod, n.Name, folder))
	n.Eventually("the pod", func() error {
		if sleepers := len(n.PIDs("/bin/sleep", "3600")); sleepers != 2 {
			return fmt.Errorf("%d of its 2 containers run", sleepers)
		}
		return nil
	})
	shim := stage.DataDir + "/bin/containerd-shim-runc-v2"
	same(n.Lab, "whether shims run", n.PIDs(shim) != nil, true)
	return func(notes string) {
		n.Helper()
		same(n.Lab, "what the pod noted", strings.Join(strings.Fields(n.Read(folder+"/log")), " "), notes)
		same(n.Lab, "containers", len(n.PIDs("/bin/sleep", "3600"))+len(n.PIDs("/probe"))+len(n.PIDs("/pause")), 0)
		n.Eventually("the shims to exit", func() error {
			if shims := n.PIDs(shim); shims != nil {
				return fmt.Errorf("%v run", shims)
			}
			return nil
		})
	}
}
