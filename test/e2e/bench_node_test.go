package e2e

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"rove/internal/kube"
	"rove/test/lab"
	"rove/test/stage"
)

// runPods returns once the programs of so many more pods are running on n.
func runPods(n *stage.Node, api kubernetes.Interface, count int) {
	before := len(n.PIDs("/probe"))
	for i := range count {
		pod := &core.Pod{
			ObjectMeta: meta.ObjectMeta{Name: fmt.Sprint(n.Name, "-", before+i)},
			Spec: core.PodSpec{
				NodeSelector: map[string]string{core.LabelHostname: n.Name},
				Containers:   []core.Container{{Name: "it", Image: stage.Image, Args: []string{"serve", ":8080"}}},
			},
		}
		n.Eventually("a pod to be taken", func() error {
			if _, err := api.CoreV1().Pods("default").Create(context.Background(), pod, meta.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
				return err
			}
			return nil
		})
	}
	n.Eventually("the pods to run", func() error {
		if running := len(n.PIDs("/probe")) - before; running < count {
			return fmt.Errorf("%d do", running)
		}
		return nil
	})
}

// idle leaves a node alone for a minute, and notes the processor time of the second half and the memory at the end.
func (f figures) idle(name string, n *stage.Node) {
	const half = 30 * time.Second
	time.Sleep(half)
	before := n.CPU()
	time.Sleep(half)
	f.note(name+"-idle-%", 100*(n.CPU()-before).Seconds()/half.Seconds())
	sizes, sum := n.Memory(), lab.Memory{}
	for _, size := range sizes {
		sum = sum.Plus(size)
	}
	f.note(name+"-memory-MiB", sum.All)
	f.note(name+"-anonymous-MiB", sum.Anonymous)
	n.Logf("%s, in MiB, all/anonymous: %v", n.Name, sizes)
}

// idleWrites leaves a node alone for a minute, and notes what it would write to its disk in a day.
func (f figures) idleWrites(name string, n *stage.Node) {
	earlier := n.Written()
	time.Sleep(time.Minute)
	written := n.Written()
	var total int64
	for program := range written {
		written[program] -= earlier[program]
		total += written[program]
	}
	f.note(name+"-written-GiB/day", float64(total*24*60)/(1<<30))
	n.Logf("%s, in bytes written: %v", n.Name, written)
}

// writeRate returns how many ConfigMaps of 1 KiB sixteen clients create in a second.
func writeRate(l *lab.Lab, api kubernetes.Interface, writes int) float64 {
	var clients errgroup.Group
	clients.SetLimit(16)
	began, data := time.Now(), map[string]string{"text": strings.Repeat("x", 1024)}
	for i := range writes {
		clients.Go(func() error {
			object := &core.ConfigMap{ObjectMeta: meta.ObjectMeta{Name: fmt.Sprint("write-", writes, "-", i)}, Data: data}
			return errorOf(api.CoreV1().ConfigMaps("default").Create(context.Background(), object, meta.CreateOptions{}))
		})
	}
	l.Must(clients.Wait())
	return float64(writes) / time.Since(began).Seconds()
}

// weigh takes a lone server from start, on an empty disk, through every figure.
func (f figures) weigh(name string, n *stage.Node, kubeconfig string, start func()) {
	// Both have just had their programs installed, which leaves those in the page cache. Nothing waits to be written.
	n.Run("sh", "-c", "cat /run/lab/bin/payload/* >/dev/null && sync")
	began := time.Now()
	start()
	n.Eventually("the kubeconfig", func() error { return errorOf(os.Stat(n.Path(kubeconfig))) })
	api := n.Client(n.Read(kubeconfig), "")
	runPods(n, api, 1)
	f.add(name+"-pod", time.Since(began))
	f.idle(name, n)
	f.note(name+"-writes/s", writeRate(n.Lab, api, 5000))
	began = time.Now()
	runPods(n, api, 50)
	f.add(name+"-50-pods", time.Since(began))
	n.Crash()
}

// The two take turns, so that both meet the same machine.
func BenchmarkBesideKubeadm(b *testing.B) {
	f, l := figures{}, lab.New(b)
	for i := 0; b.Loop(); i++ {
		ours := stage.NewNode(l, fmt.Sprint("rove", i), "10.1.0.10").OwnBinary()
		f.weigh("rove", ours, stage.Kubeconfig, func() { ours.Start("server", "--disable", "metrics-server") })

		theirs := stage.NewNode(l, fmt.Sprint("kubeadm", i), "10.1.0.10").PrepareKubeadm()
		var init *lab.Process
		f.weigh("kubeadm", theirs, stage.KubeadmKubeconfig, func() { init = theirs.KubeadmInit() })
		same(b, "kubeadm's exit status", init.Wait(), 0)
	}
	for _, name := range []string{"pod-s", "memory-MiB", "anonymous-MiB", "idle-%", "writes/s", "50-pods-s"} {
		b.ReportMetric(f.median("rove-"+name)/f.median("kubeadm-"+name), name+"-ratio")
	}
	f.report(b)
}

// This one has every default on.
func BenchmarkDefaultServer(b *testing.B) {
	f, l := figures{}, lab.New(b)
	for i := 0; b.Loop(); i++ {
		n := stage.NewNode(l, fmt.Sprint("server", i), "10.1.0.10").OwnBinary().Start("server").Ready()
		runPods(n, n.API(), 1)
		f.idle("server", n)
		f.idleWrites("server", n)
		const calls = 20
		began := time.Now()
		n.Run("sh", "-ec", fmt.Sprintf("for i in $(seq %d); do rove status; done", calls))
		f.add("status", time.Since(began)/calls)
		n.Crash()
	}
	f.report(b)
}

func BenchmarkAgent(b *testing.B) {
	f, l := figures{}, lab.New(b)
	server := stage.NewNode(l, "server", "10.1.0.10").Start("server", "--disable", "metrics-server").Ready()
	for i := 0; b.Loop(); i++ {
		n := stage.NewNode(l, fmt.Sprint("agent", i), fmt.Sprint("10.1.0.", 20+i%200))
		n.OwnBinary()
		began := time.Now()
		n.Join("agent", server)
		l.Eventually("the Node to be Ready", func() error {
			node, err := kube.NodeShowing(context.Background(), server.API(), n.Name, nil)
			if err != nil {
				return err
			}
			return kube.Schedulable(node)
		})
		f.add("join", time.Since(began))
		runPods(n, server.API(), 1)
		f.idle("agent", n)
		n.Crash()
	}
	f.report(b)
}
