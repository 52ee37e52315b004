package e2e

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"rove/internal/store/snapshots"
	"rove/test/lab"
	"rove/test/stage"
)

func TestVMPowerCutsOnEtcd(t *testing.T) {
	t.Parallel()
	newPowerTrial(t).cutUnderWrites(5)
}

func TestVMPowerCutsOnSQLite(t *testing.T) {
	t.Parallel()
	p := newPowerTrial(t, "--datastore-endpoint", "sqlite://")
	p.cutUnderWrites(5)
	step(p.Lab, "during a snapshot", p.cutDuringSnapshot)
}

// powerTrial is a server whose power is cut, and a laptop that writes to it.
type powerTrial struct {
	*stage.VM
	laptop     *stage.Node
	kubeconfig string

	mu           sync.Mutex
	acknowledged []string
}

func newPowerTrial(t *testing.T, settings ...string) *powerTrial {
	l := lab.New(t)
	p := &powerTrial{laptop: stage.NewNode(l, "laptop", "10.1.0.5")}
	p.VM = stage.NewVM(l, "server", "10.1.0.10", debian)
	// Programs that store nothing are left out, since each is slow to start under emulation.
	install := strings.Fields("/mnt/rove install server --disable-agent --disable-scheduler --disable-controller-manager --disable metrics-server,traefik")
	p.Run(append(install, settings...)...)
	p.Eventually("a kubeconfig", func() (err error) {
		time.Sleep(2 * time.Second) // each look costs the machine a process
		p.kubeconfig, err = p.Try("cat", stage.Kubeconfig)
		return err
	})
	return p
}

// api returns a new client, since a cut leaves an old one's connection hanging. Its first credentials have to last.
func (p *powerTrial) api() kubernetes.Interface {
	return p.laptop.PatientClient(p.kubeconfig, "https://"+p.Address+":6443")
}

// cutUnderWrites ends with a server that is ready.
func (p *powerTrial) cutUnderWrites(times int) {
	for cut := range times {
		step(p.Lab, fmt.Sprint("cut ", cut+1), func(t *testing.T) {
			stop := p.keepWriting()
			defer stop()
			wanted := len(p.writes()) + 40
			p.Eventually("writes to be acknowledged", func() error {
				if count := len(p.writes()); count < wanted {
					return fmt.Errorf("%d of %d", count, wanted)
				}
				return nil
			})
			p.Write("/var/lib/unsynced", "in the page cache")
			p.Cut()
			stop()

			p.PowerOn(p.Address)
			same(t, "a file that nobody synced", p.Run("sh", "-c", "cat /var/lib/unsynced; rm -f /var/lib/unsynced"), "")
			p.nothingIsLost(t)
		})
	}
	// Readiness waits for this, which the controller manager would have made.
	account := &core.ServiceAccount{ObjectMeta: meta.ObjectMeta{Name: "default"}}
	p.Must(errorOf(p.api().CoreV1().ServiceAccounts("default").Create(context.Background(), account, meta.CreateOptions{})))
	p.Ready()
}

func (p *powerTrial) cutDuringSnapshot(t *testing.T) {
	p.Run("rove", "snapshot", "save", "--name", "before")
	// These keep a snapshot busy for long enough.
	client := p.api()
	for range 30 {
		bulk := &core.Secret{ObjectMeta: meta.ObjectMeta{GenerateName: "bulk-"}, Data: map[string][]byte{"random": make([]byte, 900<<10)}}
		rand.Read(bulk.Data["random"])
		p.Must(errorOf(client.CoreV1().Secrets("default").Create(t.Context(), bulk, meta.CreateOptions{})))
	}
	stop := p.keepWriting()
	defer stop()
	const folder = stage.DataDir + "/snapshots"
	p.Run("systemd-run", "/usr/local/bin/rove", "snapshot", "save", "--name", "interrupted")
	// The part that has been written is on the disk, as it may be at any moment.
	p.Run("sh", "-c", "until [ -s "+folder+"/.interrupted*.tmp ]; do sleep 0.1; done; sync "+folder+"/.interrupted*.tmp")
	p.Cut()
	stop()

	p.PowerOn(p.Address)
	p.nothingIsLost(t)
	p.Ready()
	var listed []snapshots.Info
	p.Must(json.Unmarshal([]byte(p.Run("rove", "snapshot", "list", "-o", "json")), &listed))
	same(t, "whole snapshots", len(listed), 1)
	has(t, listed[0].Name, "before")
	p.Run("rove", "snapshot", "restore", listed[0].Location, "--dry-run")
	p.Run("rove", "snapshot", "save", "--name", "after")
}

func (p *powerTrial) writes() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.acknowledged)
}

// keepWriting has four writers make objects without a pause.
func (p *powerTrial) keepWriting() (stop func()) {
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Minute)
	objects := p.api().CoreV1().ConfigMaps("default")
	var writers sync.WaitGroup
	for range 4 {
		writers.Go(func() {
			for ctx.Err() == nil {
				created, err := objects.Create(ctx, &core.ConfigMap{ObjectMeta: meta.ObjectMeta{GenerateName: "write-"}}, meta.CreateOptions{})
				if err != nil {
					time.Sleep(time.Second)
					continue
				}
				p.mu.Lock()
				p.acknowledged = append(p.acknowledged, created.Name)
				p.mu.Unlock()
			}
		})
	}
	return func() {
		cancel()
		writers.Wait()
	}
}

func (p *powerTrial) nothingIsLost(t *testing.T) {
	objects := p.api().CoreV1().ConfigMaps("default")
	var stored *core.ConfigMapList
	p.Eventually("the API", func() (err error) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		stored, err = objects.List(ctx, meta.ListOptions{})
		return err
	})
	for _, name := range p.writes() {
		if !slices.ContainsFunc(stored.Items, func(c core.ConfigMap) bool { return c.Name == name }) {
			t.Fatalf("%s was acknowledged, and is lost", name)
		}
	}
	t.Logf("all %d acknowledged writes are there", len(p.writes()))
}
