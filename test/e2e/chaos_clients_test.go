package e2e

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync"
	"time"

	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"rove/test/chaos"
	"rove/test/lab"
	"rove/test/stage"
)

// witnesses are the clients that work while faults happen, one on each node and one on the laptop, and what they saw.
type witnesses struct {
	lab *lab.Lab
	// register names the ConfigMap that they swap, and begins the names of those that they create.
	register                  string
	began                     time.Time
	clients                   []typed.CoreV1Interface
	stopCalling, stopWatching func()

	mu      sync.Mutex
	history []chaos.Op
	created []string
	watcher chaos.Watcher
}

// createsIn is a namespace in which nothing else makes ConfigMaps.
const createsIn = "kube-node-lease"

func (w *witnesses) locked(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

// startWitnesses starts clients whose objects are apart from those of other eras.
func (s *storm) startWitnesses(era int) *witnesses {
	l, nodes := s.Lab, s.app.Nodes
	w := &witnesses{lab: l, register: fmt.Sprint("register-", era), began: time.Now()}
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(nodes[0].Read(stage.Kubeconfig)))
	l.Must(err)
	// With HTTP/1.1, a call that times out takes its dead connection with it.
	config.Host, config.NextProtos, config.QPS = "https://127.0.0.1:6444", []string{"http/1.1"}, -1
	add := func(dial func(ctx context.Context, network, address string) (net.Conn, error)) {
		own := *config
		own.Dial = dial
		w.clients = append(w.clients, kubernetes.NewForConfigOrDie(&own).CoreV1())
	}
	for _, n := range nodes {
		add(n.Dial)
	}
	add(s.dialFloating)
	nodes[0].Kubectl("create", "configmap", w.register)

	watching, stopWatching := context.WithTimeout(context.Background(), 6*time.Hour)
	calling, stopCalling := context.WithCancel(watching)
	l.Cleanup(stopWatching)
	var callers sync.WaitGroup
	for i, client := range w.clients {
		callers.Go(func() {
			for round := 0; calling.Err() == nil; round++ {
				w.call(client, fmt.Sprint(w.register, "-", i, "-", round))
				time.Sleep(400 * time.Millisecond)
			}
		})
	}
	go w.watch(watching)
	w.stopWatching = stopWatching
	w.stopCalling = func() {
		stopCalling()
		callers.Wait()
	}
	l.Eventually("a first write", func() (err error) {
		w.locked(func() { err = w.checkBusy() })
		return err
	})
	return w
}

// dialFloating connects the laptop to the first floating address that answers.
func (s *storm) dialFloating(ctx context.Context, network, _ string) (conn net.Conn, err error) {
	for _, address := range floatingAddresses {
		limit, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
		conn, err = s.laptop.Dial(limit, network, address+":6443")
		cancel()
		if err == nil {
			break
		}
	}
	return conn, err
}

// judge stops the clients, judges all that they saw, and sums that up.
func (w *witnesses) judge() string {
	l := w.lab
	w.stopCalling()
	defer w.stopWatching()
	l.Eventually("a last read", func() error { return errorOf(w.read(context.Background(), w.clients[0])) })
	l.Must(chaos.Linearizable(w.history))
	l.Eventually("the watch to have no gaps", func() (err error) {
		w.locked(func() { err = w.watcher.Gaps(w.created) })
		return err
	})
	w.checkKept()
	outcomes := w.outcomes()
	return fmt.Sprintf("%d calls on the register, with %d swaps done, %d refused and %d unknown; %d creates",
		len(w.history), outcomes[chaos.Done], outcomes[chaos.Refused], outcomes[chaos.Unknown], len(w.created))
}

func (w *witnesses) outcomes() map[chaos.Outcome]int {
	outcomes := map[chaos.Outcome]int{}
	for _, op := range w.history {
		if op.Write {
			outcomes[op.Outcome]++
		}
	}
	return outcomes
}

func (w *witnesses) checkBusy() error {
	if w.outcomes()[chaos.Done] == 0 || len(w.created) == 0 {
		return errors.New("no write was ever acknowledged")
	}
	return nil
}

// checkKept fails if an object is missing whose creation was acknowledged.
func (w *witnesses) checkKept() {
	kept, _, err := w.list(context.Background(), w.clients[0])
	w.lab.Must(err)
	for _, name := range w.created {
		if kept[name] == 0 {
			w.lab.Fatalf("the creation of %s was acknowledged, and it is lost", name)
		}
	}
}

func (w *witnesses) note(op chaos.Op) {
	op.Ended = time.Since(w.began)
	w.locked(func() { w.history = append(w.history, op) })
}

func (w *witnesses) read(ctx context.Context, client typed.CoreV1Interface) (*core.ConfigMap, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	began := time.Since(w.began)
	register, err := client.ConfigMaps("default").Get(ctx, w.register, meta.GetOptions{})
	if err == nil {
		w.note(chaos.Op{Value: register.Data["value"], Began: began})
	}
	return register, err
}

// call makes a read, a compare-and-swap and a create, each with the unique word.
func (w *witnesses) call(client typed.CoreV1Interface, word string) {
	ctx, cancel := context.WithTimeout(context.Background(), 4*time.Second)
	defer cancel()
	register, err := w.read(ctx, client)
	if err != nil {
		return
	}
	op := chaos.Op{Write: true, Value: word, Expected: register.Data["value"], Began: time.Since(w.began)}
	register.Data = map[string]string{"value": word}
	// A second try could be refused because the first had worked.
	switch err := client.RESTClient().Put().Namespace("default").Resource("configmaps").Name(w.register).Body(register).MaxRetries(0).Do(ctx).Error(); {
	case apierrors.IsConflict(err):
		op.Outcome = chaos.Refused
	case err != nil:
		op.Outcome = chaos.Unknown
	}
	w.note(op)
	if created, err := client.ConfigMaps(createsIn).Create(ctx, &core.ConfigMap{ObjectMeta: meta.ObjectMeta{Name: word}}, meta.CreateOptions{}); err == nil {
		w.locked(func() { w.created = append(w.created, created.Name) })
	}
}

func revision(text string) int64 {
	number, _ := strconv.ParseInt(text, 10, 64)
	return number
}

func (w *witnesses) list(ctx context.Context, client typed.CoreV1Interface) (objects map[string]int64, at int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	list, err := client.ConfigMaps(createsIn).List(ctx, meta.ListOptions{})
	objects = map[string]int64{}
	for _, item := range list.Items {
		objects[item.Name] = revision(item.ResourceVersion)
	}
	return objects, revision(list.ResourceVersion), err
}

// watch takes turns among the nodes, and lists afresh only when a server says that it must.
func (w *witnesses) watch(ctx context.Context) {
	for turn, expired := 0, true; ctx.Err() == nil; turn++ {
		client := w.clients[turn%len(w.clients)]
		if time.Sleep(100 * time.Millisecond); expired {
			objects, at, err := w.list(ctx, client)
			if expired = err != nil; expired {
				continue
			}
			w.locked(func() { w.watcher.Listed(objects, at) })
		}
		limit, cancel := context.WithTimeout(ctx, 5*time.Second)
		if events, err := client.ConfigMaps(createsIn).Watch(limit, meta.ListOptions{ResourceVersion: fmt.Sprint(w.watcher.Revision)}); err == nil {
			for event := range events.ResultChan() {
				if object, ok := event.Object.(*core.ConfigMap); ok {
					w.locked(func() { w.watcher.Event(object.Name, revision(object.ResourceVersion)) })
				} else if event.Type == watch.Error {
					expired = apierrors.IsResourceExpired(apierrors.FromObject(event.Object))
				}
			}
		}
		cancel()
	}
}
