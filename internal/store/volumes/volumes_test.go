package volumes

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"

	"rove/internal/base/datadir"
	"rove/internal/cluster/clustertest"
	"rove/internal/store/archive"
	"rove/internal/store/filetree"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// stored is a PersistentVolume as the API server stores it.
func stored(t *testing.T, name, node string, phase core.PersistentVolumePhase) archive.Entry {
	t.Helper()
	pv := &core.PersistentVolume{
		TypeMeta:   meta.TypeMeta{APIVersion: "v1", Kind: "PersistentVolume"},
		ObjectMeta: meta.ObjectMeta{Name: name, Annotations: map[string]string{NodeAnnotation: node}},
		Spec: core.PersistentVolumeSpec{
			PersistentVolumeSource: core.PersistentVolumeSource{Local: &core.LocalVolumeSource{Path: "/storage/" + name}},
			ClaimRef:               &core.ObjectReference{Namespace: "shop", Name: name}, PersistentVolumeReclaimPolicy: core.PersistentVolumeReclaimDelete,
		},
		Status: core.PersistentVolumeStatus{Phase: phase},
	}
	var value bytes.Buffer
	must(t, protobuf.NewSerializer(scheme.Scheme, scheme.Scheme).Encode(pv, &value))
	return archive.Entry{Key: keyPrefix + name, Value: value.Bytes()}
}

// snapshot saves a volume that reads, one whose node is off, one whose link breaks, and three objects that are no use.
func snapshot(t *testing.T) (Inventory, func(use func(*archive.Reader) error) error) {
	t.Helper()
	folder := t.TempDir()
	var stream, file bytes.Buffer
	must(t, os.WriteFile(folder+"/file", []byte("rows"), 0o600), filetree.Write(&stream, folder))
	entries := func(yield func(archive.Entry) error) error {
		return errors.Join(
			yield(stored(t, "cut", "b", core.VolumeBound)), yield(stored(t, "good", "a", core.VolumeBound)), yield(stored(t, "off", "c", core.VolumeBound)),
			yield(stored(t, "foreign", "", core.VolumeBound)), yield(stored(t, "doomed", "a", core.VolumeReleased)),
			yield(archive.Entry{Key: keyPrefix + "sealed", Value: []byte("k8s:enc:")}),
		)
	}
	source := func(_ context.Context, v archive.Volume) (io.ReadCloser, error) {
		size, on := map[string]int{"a": stream.Len(), "b": 2048}[v.Node]
		if !on {
			return nil, errors.New("it is off")
		}
		return io.NopCloser(bytes.NewReader(stream.Bytes()[:size])), nil
	}
	record := clustertest.New(t).Record
	saved, err := Write(t.Context(), &file, archive.Header{}, archive.Manifest{Record: record}, entries, source)
	must(t, err)
	return saved, func(use func(*archive.Reader) error) error {
		r, err := archive.Open(bytes.NewReader(file.Bytes()), record.ServerSecret)
		must(t, err)
		return use(r)
	}
}

func describe(inv Inventory) (text string) {
	for _, item := range inv {
		text += fmt.Sprintf("%s %d %s\n", item.Volume, item.Size, item.Missing)
	}
	return text
}

func TestEveryVolumeIsHeldOrNamed(t *testing.T) {
	const want = `shop/cut 0 reading it from b failed: unexpected EOF
shop/good 8192 
shop/off 0 it is off
sealed 0 its PersistentVolume is stored in a form that rove cannot read
`
	saved, read := snapshot(t)
	var verified Inventory
	must(t, read(func(r *archive.Reader) error {
		must(t, r.Entries(func(e archive.Entry) error { verified.Note(e); return nil }))
		if len(verified.Missing()) != 4 {
			t.Errorf("the entries alone give:\n%s", describe(verified))
		}
		return verified.Verify(t.Context(), r)
	}))
	if describe(saved) != want || describe(verified) != want {
		t.Errorf("saved:\n%sverified:\n%s", describe(saved), describe(verified))
	}
	verified.Skip()
	if verified.Size() != 0 || len(verified.Missing()) != 4 {
		t.Errorf("skipped:\n%s", describe(verified))
	}
}

func TestStagedDataCountsOnlyOnceItsRestoreDoes(t *testing.T) {
	inventory, read := snapshot(t)
	dir := datadir.Dir(t.TempDir())
	stage := func(from, to uint64) {
		must(t, Restore{Dir: dir, Root: dir.Volumes(), From: from, To: to, Inventory: inventory, Read: read}.Stage(t.Context()))
	}
	expect := func(when string, epoch uint64, want string) {
		t.Helper()
		must(t, Sweep(dir, epoch))
		files, _ := filepath.Glob(dir.Volumes() + "/.restore/*/file")
		journals, _ := filepath.Glob(dir.Server("*"))
		if got := strings.ReplaceAll(strings.Join(append(files, journals...), " "), string(dir), ""); got != want {
			t.Errorf("%s: got %q, want %q", when, got, want)
		}
	}
	stage(1, 2)
	expect("after a restore that failed", 1, "")
	stage(1, 2)
	stage(1, 2)
	expect("after one that was repeated", 2, "/storage/.restore/2-good/file /server/volumes-2.json")
	stage(2, 3)
	expect("after a later one that failed", 2, "/storage/.restore/2-good/file /server/volumes-2.json")
	stage(2, 3)
	expect("after a later one", 3, "/storage/.restore/3-good/file /server/volumes-3.json")
	inventory.Skip()
	stage(3, 4)
	expect("after one with no data", 4, "/storage/.restore/3-good/file /server/volumes-4.json")
}

func TestTooLittleRoomIsRefusedAtOnce(t *testing.T) {
	dir := datadir.Dir(t.TempDir())
	huge := Inventory{{Outcome: archive.Outcome{Summary: filetree.Summary{Size: 1 << 60}}}}
	err := Restore{Dir: dir, Root: dir.Volumes(), To: 1, Inventory: huge}.Stage(t.Context())
	if made, _ := os.ReadDir(string(dir)); !strings.Contains(fmt.Sprint(err), "--skip-volumes") || len(made) != 0 {
		t.Errorf("got %v, and made %v", err, made)
	}
}

func TestHalfAStreamStagesNothing(t *testing.T) {
	root, folder := t.TempDir(), t.TempDir()
	var stream bytes.Buffer
	must(t, os.WriteFile(folder+"/file", make([]byte, 1<<16), 0o600), filetree.Write(&stream, folder))
	err := StagedAt(root+"/volume", 1).Fill(io.LimitReader(&stream, 1<<15))
	if left, _ := os.ReadDir(root); err == nil || len(left) != 0 {
		t.Errorf("got %v, and left %v", err, left)
	}
}
