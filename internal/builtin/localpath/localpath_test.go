package localpath

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	core "k8s.io/api/core/v1"
	storage "k8s.io/api/storage/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/base/health"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/mesh/wire"
	"rove/internal/store/archive"
	"rove/internal/store/filetree"
	"rove/internal/store/volumes"
)

const (
	uid        = "00000000-0000-0000-0000-000000000000"
	pvName     = "pvc-" + uid
	folderName = pvName + "_shop_data"
	epoch      = 7
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func has(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Fatalf("want %q in %q", part, got)
		}
	}
}

// world is a server and an agent with real folders and calls, and a fake API.
type world struct {
	*testing.T
	root   string
	api    *fake.Clientset
	roster cluster.Roster
	// rosterErr fails a read of the roster.
	rosterErr  error
	ways       map[string]wire.Opener
	conditions health.Conditions
	// suffix is that of an isolated copy, and setRoot is default-local-storage-path.
	suffix, setRoot string
}

func newWorld(t *testing.T) *world {
	t.Helper()
	w := &world{T: t, root: t.TempDir(), ways: map[string]wire.Opener{}}
	w.api = fake.NewClientset(
		&storage.StorageClass{ObjectMeta: meta.ObjectMeta{Name: "local-path"}, ReclaimPolicy: new(core.PersistentVolumeReclaimDelete)},
		&core.PersistentVolumeClaim{
			ObjectMeta: meta.ObjectMeta{Namespace: "shop", Name: "data", UID: uid, Annotations: map[string]string{wantedFrom: provisionerName, selectedNode: "agent"}},
			Spec:       core.PersistentVolumeClaimSpec{StorageClassName: new("local-path")},
		},
	)
	w.api.PrependReactor("create", "events", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, nil }) // which have no names yet
	for _, name := range []string{"server", "agent"} {
		key := identity.PublicKey(fmt.Sprintf("%32s", name))
		w.roster.Entries = append(w.roster.Entries, cluster.Entry{Member: cluster.Member{Name: name, Key: key}})
		w.ways[name] = w.folders(name).local()
	}
	return w
}

func (w *world) folders(node string) Folders { return Folders(filepath.Join(w.root, node)) }

func (w *world) path(node string) string { return filepath.Join(w.root, node, folderName) }

func (w *world) removeAgent() { w.roster.Entries = w.roster.Entries[:1] }

func (w *world) nodes() Nodes {
	return Nodes{
		Roster: func(context.Context) (cluster.Roster, error) { return w.roster, w.rosterErr },
		Reach: func(id identity.ID) (wire.Opener, bool) {
			member, _ := w.roster.ByID(id)
			way, reached := w.ways[member.Name]
			return way, reached
		},
		Workers: func() []string { return []string{"server"} },
		Suffix:  w.suffix,
	}
}

func (w *world) claim() *core.PersistentVolumeClaim {
	c, err := w.api.CoreV1().PersistentVolumeClaims("shop").Get(w.Context(), "data", meta.GetOptions{})
	must(w.T, err)
	return c
}

// volume is nil if there is none.
func (w *world) volume() *core.PersistentVolume {
	pv, err := w.api.CoreV1().PersistentVolumes().Get(w.Context(), pvName, meta.GetOptions{})
	if err != nil {
		return nil
	}
	return pv
}

func (w *world) provision() error {
	p := Provisioner{Client: w.api, Nodes: w.nodes()}
	return p.reconcile(w.Context(), []*core.PersistentVolumeClaim{w.claim()}, nil)
}

func (w *world) release() *core.PersistentVolume {
	pv := w.volume()
	pv.Status.Phase = core.VolumeReleased
	_, err := w.api.CoreV1().PersistentVolumes().UpdateStatus(w.Context(), pv, meta.UpdateOptions{})
	must(w.T, err)
	return pv
}

func (w *world) reclaim(cached *core.PersistentVolume) error {
	p := Provisioner{Client: w.api, Nodes: w.nodes()}
	return p.reconcile(w.Context(), nil, []*core.PersistentVolume{cached})
}

func (w *world) events() (text string) {
	for _, action := range w.api.Actions() {
		if action.Matches("create", "events") {
			e := action.(clienttesting.CreateAction).GetObject().(*core.Event)
			text += fmt.Sprintf("%s %s: %s\n", e.InvolvedObject.Name, e.Reason, e.Message)
		}
	}
	return text
}

func TestAVolumeComesAndGoesWithItsClaim(t *testing.T) {
	w := newWorld(t)
	must(t, w.provision(), w.provision())
	v, _ := volumes.Of(w.volume())
	info, err := os.Stat(v.Path)
	if err != nil || info.Mode().Perm() != 0o777 || v != (archive.Volume{Name: pvName, Claim: "shop/data", Node: "agent", Path: w.path("agent")}) {
		t.Fatalf("got %#v, %v", v, err)
	}
	stale := w.volume()
	stale.Status.Phase = core.VolumeReleased
	must(t, w.reclaim(stale))
	if w.volume() == nil || !fsutil.Exists(v.Path) {
		t.Fatal("a stale cache had the volume deleted")
	}
	must(t, w.reclaim(w.release()))
	if w.volume() != nil || fsutil.Exists(v.Path) {
		t.Error("the volume is still there")
	}
}

func TestOnlyTheRosterSaysThatANodeIsGone(t *testing.T) {
	for name, row := range map[string]struct {
		change func(*world)
		gone   bool
	}{
		"not linked, or not in the address book": {func(w *world) { delete(w.ways, "agent") }, false},
		"the datastore does not answer":          {func(w *world) { w.removeAgent(); w.rosterErr = errors.New("no quorum") }, false},
		"removed":                                {(*world).removeAgent, true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			must(t, w.provision())
			row.change(w)
			provisionErr, reclaimErr := w.provision(), w.reclaim(w.release())
			got := []bool{provisionErr == nil, reclaimErr == nil, w.claim().Annotations[selectedNode] == "", w.volume() == nil, w.events() == ""}
			if slices.Contains(got, !row.gone) {
				t.Errorf("got %v: %v, %v", got, provisionErr, reclaimErr)
			}
		})
	}
}

func TestUnfitClaims(t *testing.T) {
	for want, change := range map[string]func(*core.PersistentVolumeClaim){
		"WaitForFirstConsumer": func(c *core.PersistentVolumeClaim) { c.Annotations = nil },
		"ReadWriteOnce": func(c *core.PersistentVolumeClaim) {
			c.Spec.AccessModes = []core.PersistentVolumeAccessMode{core.ReadWriteMany}
		},
		"not a block device": func(c *core.PersistentVolumeClaim) { c.Spec.VolumeMode = new(core.PersistentVolumeBlock) },
		"starts empty":       func(c *core.PersistentVolumeClaim) { c.Spec.Selector = &meta.LabelSelector{} },
	} {
		c := newWorld(t).claim()
		change(c)
		has(t, fmt.Sprint(unfit(c)), want)
	}
}

func TestOnlyServersMayAskAndOnlyForVolumes(t *testing.T) {
	w := newWorld(t)
	must(t, w.provision())
	fromAgent := local{&wire.Mux[wire.None]{}}
	serve(w.folders("agent"), fromAgent.mux, func(wire.None) bool { return false })
	for _, name := range []string{string(folderMethod), string(readMethod), string(lookMethod), string(receiveMethod), string(installMethod)} {
		method := wire.Method[request, wire.None](name)
		_, err := method.Call(t.Context(), fromAgent, request{Name: folderName})
		has(t, fmt.Sprint(err), "only a server")
		for _, r := range []request{{Root: w.root, Name: "agent"}, {Name: folderName + "/.."}, {Root: "relative", Name: folderName}} {
			_, err := method.Call(t.Context(), w.ways["agent"], r)
			has(t, fmt.Sprint(err), "not a folder that rove would make")
		}
	}
}

func TestReading(t *testing.T) {
	w := newWorld(t)
	must(t, w.provision(), os.WriteFile(w.path("agent")+"/file", make([]byte, 1<<20), 0o600))
	v, _ := volumes.Of(w.volume())
	stream, err := w.nodes().Read(t.Context(), v)
	must(t, err)
	defer stream.Close()
	if summary, err := filetree.Check(stream); err != nil || summary.Size < 1<<20 {
		t.Errorf("got %+v, %v", summary, err)
	}
	failure := func() string {
		_, err := w.nodes().Read(t.Context(), v)
		return fmt.Sprint(err)
	}
	must(t, os.RemoveAll(v.Path))
	has(t, failure(), "its folder cannot be read")
	w.ways["agent"] = local{&wire.Mux[wire.None]{}}
	has(t, failure(), "agent runs an older rove")
	delete(w.ways, "agent")
	has(t, failure(), "agent is off")
}

// restored is a world just after a restore. The agent has lost the volume's folder.
func restored(t *testing.T, outcome archive.Outcome) *world {
	t.Helper()
	w := newWorld(t)
	must(t, w.provision(), os.Remove(w.path("agent")))
	v, _ := volumes.Of(w.volume())
	p := volumes.Pending{Item: volumes.Item{Volume: v, Outcome: outcome}}
	if p.Held() {
		p.Epoch = epoch
		p.Staged = volumes.StagedAt(w.path("server"), epoch)
		fill(t, string(p.Staged), "saved")
	}
	must(t, volumes.Journal{Epoch: epoch, Pending: []volumes.Pending{p}}.Save(datadir.Dir(w.root)))
	return w
}

func fill(t *testing.T, folder, text string) {
	t.Helper()
	must(t, os.MkdirAll(folder, 0o700), os.WriteFile(folder+"/file", []byte(text), 0o600))
}

// pass is one by a restorer that has just started, and has missed any removed node for this long. It returns the
// condition that then stands.
func (w *world) pass(missed time.Duration) (condition string) {
	r := &Restorer{Client: w.api, Nodes: w.nodes(), Conditions: &w.conditions, Dir: datadir.Dir(w.root), Epoch: epoch, Root: w.setRoot}
	must(w.T, r.load())
	r.goneSince["agent"] = time.Now().Add(-missed)
	r.pass(w.Context())
	for _, c := range w.conditions.List() {
		condition += c.Message
	}
	return condition
}

// ends checks that a pass finishes, and leaves these files and nothing staged.
func (w *world) ends(want string) {
	w.Helper()
	if condition := w.pass(time.Hour); condition != "" {
		w.Fatal(condition)
	}
	var got []string
	left, _ := filepath.Glob(w.root + "/*/*")
	for _, path := range left {
		text, _ := os.ReadFile(path + "/file")
		got = append(got, strings.NewReplacer(w.root+"/", "", folderName, "data").Replace(path)+"="+string(text))
	}
	if strings.Join(got, " ") != want {
		w.Errorf("got %q, want %q", got, want)
	}
}

func TestALateAgentIsWaitedFor(t *testing.T) {
	w := restored(t, archive.Outcome{})
	way := w.ways["agent"]
	delete(w.ways, "agent")
	has(t, w.pass(time.Hour), "shop/data is not restored yet", "rove node remove agent")
	w.ways["agent"] = way
	w.ends("agent/data=saved")
	has(t, w.events(), "data VolumeNotRestored", "data VolumeRestored")
}

func TestExistingDataIsKept(t *testing.T) {
	w := restored(t, archive.Outcome{})
	fill(t, w.path("agent"), "newer")
	w.ends("agent/data=newer agent/data.from-snapshot-7=saved")
	has(t, w.events(), "VolumeKept", "copy is in "+w.path("agent")+".from-snapshot-7")
}

func TestANodeWithNoRoom(t *testing.T) {
	w := restored(t, archive.Outcome{Summary: filetree.Summary{Size: 1 << 60}})
	has(t, w.pass(0), "make room there")
	fill(t, w.path("agent"), "newer")
	w.ends("agent/data=newer")
	has(t, w.events(), "no room for the snapshot's copy")
}

func TestAVolumeMovesOnceItsNodeIsRemoved(t *testing.T) {
	// Each call to the API fails in turn, and the restorer starts afresh, as after a crash.
	for failAt, failed := 1, true; failed; failAt++ {
		w := restored(t, archive.Outcome{})
		for name, claim := range map[string]string{"user": "data", "other": "another"} {
			source := core.VolumeSource{PersistentVolumeClaim: &core.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
			must(t, w.api.Tracker().Add(&core.Pod{
				ObjectMeta: meta.ObjectMeta{Namespace: "shop", Name: name}, Spec: core.PodSpec{NodeName: "agent", Volumes: []core.Volume{{VolumeSource: source}}},
			}))
		}
		w.removeAgent()
		has(t, w.pass(0), "about to move to server")
		calls := 0
		w.api.PrependReactor("*", "*", func(clienttesting.Action) (bool, runtime.Object, error) {
			calls++
			return calls == failAt, nil, errors.New("the power failed")
		})
		w.pass(time.Hour)
		failed = calls >= failAt
		calls = failAt
		w.ends("server/data=saved")

		pv := w.volume()
		pods, err := w.api.CoreV1().Pods("shop").List(t.Context(), meta.ListOptions{})
		must(t, err)
		got := fmt.Sprintln(pv.Spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions[0].Values, pv.Spec.Local.Path == w.path("server"),
			pv.Spec.ClaimRef.UID == uid, w.claim().Annotations[selectedNode], len(pods.Items), pods.Items[0].Name)
		if got != "[server] true true server 1 other\n" {
			t.Fatalf("after a failure of call %d: %s", failAt, got)
		}
	}
}

func TestDataIsInstalledOnlyOnce(t *testing.T) {
	w := restored(t, archive.Outcome{})
	// The agent installs the data, but its answer is lost.
	way := w.ways["agent"]
	lossy := w.folders("agent").local()
	handle(lossy.mux, func(wire.None) bool { return true }, installMethod, plain(func(r request) (holding, error) {
		h, err := w.folders("agent").install(r)
		return h, errors.Join(err, errors.New("the link broke"))
	}))
	w.ways["agent"] = lossy
	has(t, w.pass(0), "the link broke")
	fill(t, w.path("agent"), "written since")
	w.ways["agent"] = way
	w.ends("agent/data=written since")
}

func TestADeletedVolumeIsNotBroughtBack(t *testing.T) {
	w := restored(t, archive.Outcome{})
	w.release()
	w.ends("")
}

func TestAVolumeWithNoDataIsNamedUntilItHasSome(t *testing.T) {
	w := restored(t, archive.Outcome{Missing: "its node was off"})
	has(t, w.pass(0), "no data for the volume shop/data", "agent has no folder")
	has(t, w.events(), "data VolumeDataMissing", "its node was off")
	members := w.roster.Entries
	w.removeAgent()
	has(t, w.pass(time.Hour), "agent is no longer in the cluster", "delete the claim")
	w.roster.Entries = members
	fill(t, w.path("agent"), "its own")
	w.ends("agent/data=its own")
}

func TestAnIsolatedCopyLeavesTheOriginalsFoldersAlone(t *testing.T) {
	w := restored(t, archive.Outcome{})
	w.suffix = ".copy-abc"
	fill(t, w.path("agent"), "live")
	original := w.volume()
	w.ends("agent/data=live agent/data.copy-abc=saved")
	if got := w.volume().Spec.Local.Path; got != w.path("agent")+w.suffix {
		t.Errorf("the volume is at %s", got)
	}
	must(t, w.reclaim(w.release()))
	w.ends("agent/data=live")

	// A volume for which the snapshot had no data still names the original's folder.
	must(t, w.api.Tracker().Add(original))
	must(t, w.reclaim(w.release()))
	w.ends("agent/data=live")
}

func TestALostFolderGoesToThePlaceThatIsSetForVolumes(t *testing.T) {
	w := restored(t, archive.Outcome{})
	w.setRoot = filepath.Join(w.root, "big")
	w.ends("big/data=saved")
	if got := w.volume().Spec.Local.Path; got != w.path("big") {
		t.Errorf("the volume is at %s", got)
	}
}
