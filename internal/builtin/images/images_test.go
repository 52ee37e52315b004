package images

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/containerd/containerd/v2/core/remotes"
	"github.com/opencontainers/go-digest"
	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/host/cri"
	"rove/internal/store/blobs"
	"rove/internal/store/datastore/datastoretest"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func ociArchive(t testing.TB, name, arch, content string) []byte {
	archive, err := cri.Image{Name: name, Arch: arch, Programs: map[string][]byte{"app": []byte(content)}}.Archive()
	check(t, err)
	return archive
}

func tarOf(t testing.TB, files map[string]string) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		check(t, w.WriteHeader(&tar.Header{Name: name, Size: int64(len(files[name]))}))
		_, _ = io.WriteString(w, files[name])
	}
	check(t, w.Close())
	return out.Bytes()
}

// dockerArchive is what docker save wrote before version 25.
func dockerArchive(t testing.TB, tags string) []byte {
	return tarOf(t, map[string]string{
		"manifest.json": `[{"Config": "c.json", "RepoTags": [` + tags + `], "Layers": ["1/layer.tar"]}]`,
		"c.json":        `{"os": "linux", "architecture": "arm64", "rootfs": {"type": "layers"}}`,
		"1/layer.tar":   string(tarOf(t, map[string]string{"app": "text"})),
	})
}

// site is a server with its library, and the cluster state as nodes have it.
type site struct {
	*Library
	t      testing.TB
	server *datastoretest.Server
	state  observe.Value[cluster.Images]
}

func newSite(t testing.TB) *site {
	s := &site{t: t, server: datastoretest.NewServer(t)}
	s.Library = &Library{Files: blobs.Folder(t.TempDir()), Catalogue: s.server.Docs, Changed: func(signed cluster.SignedState) {
		opened, err := signed.Open(s.server.Docs.Record.Get().Trust())
		check(t, err)
		s.state.Set(opened.State.Images)
	}}
	return s
}

func (s *site) put(name, arch, content string) cluster.Image {
	s.t.Helper()
	images, err := s.Import(s.t.Context(), bytes.NewReader(ociArchive(s.t, name, arch, content)))
	check(s.t, err)
	return images[0]
}

func (s *site) count() int {
	entries, _ := os.ReadDir(string(s.Files))
	return len(entries)
}

func TestArchivesOfEachKind(t *testing.T) {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(dockerArchive(t, `"app:1", "team/app"`))
	check(t, w.Close())
	for want, archive := range map[string][]byte{
		"example.test/app:1[amd64] ":                                       ociArchive(t, "example.test/app:1", "amd64", "text"),
		"docker.io/library/app:1[arm64] docker.io/team/app:latest[arm64] ": packed.Bytes(),
	} {
		s, got := newSite(t), ""
		_, err := s.Import(t.Context(), bytes.NewReader(archive))
		for _, image := range s.state.Get().Current {
			got += fmt.Sprint(image.Name, image.Architectures, " ")
		}
		// A manifest, a configuration, a layer and an inventory.
		if got != want || err != nil || s.count() != 4 {
			t.Errorf("want %s, got %s with %d files: %v", want, got, s.count(), err)
		}
	}
}

func TestABadArchiveChangesNothing(t *testing.T) {
	whole := ociArchive(t, "app:1", "amd64", strings.Repeat("layer ", 1000))
	for name, c := range map[string]struct {
		archive io.Reader
		want    string
	}{
		"empty":              {strings.NewReader(""), "cannot be read"},
		"cut":                {bytes.NewReader(whole[:len(whole)/2]), "cannot be read"},
		"its sender died":    {io.MultiReader(bytes.NewReader(whole), iotest.ErrReader(errors.New("gone"))), "gone"},
		"a damaged layer":    {bytes.NewReader(bytes.Replace(whole, []byte("layer layer"), []byte("lawyer ayer"), 1)), "lacks a part"},
		"saved by its ID":    {bytes.NewReader(dockerArchive(t, "")), "no named image"},
		"the sandbox's name": {bytes.NewReader(ociArchive(t, "rove.invalid/pause:builtin", "amd64", "")), "rove's own"},
	} {
		s := newSite(t)
		if _, err := s.Import(t.Context(), c.archive); err == nil || !strings.Contains(err.Error(), c.want) || s.count() > 0 || s.state.Get().Revision > 0 {
			t.Errorf("%s: %v, and %d files are left", name, err, s.count())
		}
	}
}

func TestOnlyWhatWasDeletedIsSwept(t *testing.T) {
	s := newSite(t)
	kept := s.put("kept:1", "amd64", "shared")
	s.put("twin:1", "arm64", "shared")
	s.put("app:1", "amd64", "first")
	s.put("app:1", "amd64", "second")
	_, err := s.Delete(t.Context(), []string{"twin:1", "app:1"})
	check(t, err)
	deleted, all := s.state.Get(), s.count()

	check(t, s.Sweep(t.Context(), cluster.Images{}))
	s.server.Store.Failure.Set(errors.New("no quorum"))
	if err := s.Sweep(t.Context(), deleted); err == nil || s.count() != all {
		t.Errorf("with an empty state, or no datastore, %d of %d files are left: %v", s.count(), all, err)
	}
	s.server.Store.Failure.Set(nil)
	// This server's knowledge is now old.
	again := s.put("app:1", "amd64", "first")
	check(t, s.Sweep(t.Context(), deleted))
	for _, image := range []cluster.Image{kept, again} {
		check(t, s.Stock(t.Context(), image, blobs.Sources{}))
	}
	if s.count() != 8 {
		t.Errorf("%d files are left of two images", s.count())
	}
}

// names is a containerd that reads only an image's root.
type names map[string]digest.Digest

func (n names) Shared(context.Context) (map[string]digest.Digest, error) { return maps.Clone(n), nil }

func (n names) Share(ctx context.Context, name string, root oci.Descriptor, open remotes.FetcherFunc) error {
	content, err := open(ctx, root)
	if err != nil {
		return err
	}
	defer content.Close()
	n[name], err = digest.FromReader(content)
	return err
}

func (n names) Delete(_ context.Context, name string) error {
	delete(n, name)
	return nil
}

func TestANodeFollowsTheList(t *testing.T) {
	s, held := newSite(t), names{}
	k := &Keeper{Images: &s.state, Servers: blobs.Sources{}, Runtime: held, Conditions: &health.Conditions{}}
	room := int64(0)
	k.Room = func() (int64, error) { return room, nil }
	expect := func(what, want string) {
		t.Helper()
		k.keep(t.Context(), s.state.Get())
		holdings, err := k.Holdings(t.Context())
		got := ""
		for _, h := range holdings {
			got += fmt.Sprint(h.State, " ")
		}
		if got += fmt.Sprint(len(held), " held, ", len(k.Conditions.List()), " conditions"); got != want || err != nil {
			t.Errorf("%s: want %s, got %s: %v", what, want, got, err)
		}
	}
	s.put("app:1", runtime.GOARCH, "first")
	s.put("foreign:1", "s390x", "other")
	k.Servers = s.Files
	expect("with a full disk", "failed other-architecture 0 held, 1 conditions")
	room = 1 << 20
	k.Servers = blobs.Sources{}
	expect("with no server", "failed other-architecture 0 held, 1 conditions")
	k.Servers = s.Files
	expect("with one", "present other-architecture 1 held, 0 conditions")
	second := s.put("app:1", runtime.GOARCH, "second")
	expect("replaced", "present other-architecture 1 held, 0 conditions")
	if cluster.Digest(held[second.Name]) != second.Root.Digest {
		t.Errorf("the name still stands for %s", held[second.Name])
	}
	s.state.Set(cluster.Images{Former: s.state.Get().Former})
	expect("when the datastore has gone back", "1 held, 0 conditions")
	_, err := s.Delete(t.Context(), []string{"app:1"})
	check(t, err)
	expect("deleted", "other-architecture 0 held, 0 conditions")
}

func TestAServerKeepsEveryArchitecture(t *testing.T) {
	s, other := newSite(t), &Library{Files: blobs.Folder(t.TempDir())}
	image := s.put("foreign:1", "s390x", "other")
	k := &Keeper{Images: &s.state, Servers: s.Files, Library: other, Runtime: names{}, Conditions: &health.Conditions{}}
	if done := k.keep(t.Context(), s.state.Get()); !done || other.Stock(t.Context(), image, blobs.Sources{}) != nil {
		t.Errorf("it lacks a part: %v", k.Conditions.List())
	}
}

func TestTheMirrorAnswersOnlyByDigest(t *testing.T) {
	s := newSite(t)
	image := s.put("app:1", "amd64", "text")
	root, list := string(image.Root.Digest), string(image.Inventory.Digest)
	for request, want := range map[string]string{
		"HEAD /v2/app/manifests/" + root:                      "200 " + oci.MediaTypeImageManifest,
		"GET /v2/any/name/manifests/" + root:                  "200 " + oci.MediaTypeImageManifest + ` {"schemaVersion":2`,
		"GET /v2/app/blobs/" + list:                           `200 application/octet-stream [{"digest"`,
		"GET /v2/app/manifests/" + list:                       "404",
		"GET /v2/app/manifests/1":                             "404",
		"DELETE /v2/app/blobs/" + list:                        "404",
		"GET /v2/app/blobs/sha256:" + strings.Repeat("0", 64): "404",
	} {
		method, path, _ := strings.Cut(request, " ")
		answer := httptest.NewRecorder()
		Mirror{From: s.Files}.ServeHTTP(answer, httptest.NewRequest(method, path, http.NoBody))
		if got := fmt.Sprint(answer.Code, " ", answer.Header().Get("Content-Type"), " ", answer.Body); !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s", request, got)
		}
	}
}

func FuzzUnpack(f *testing.F) {
	f.Add(ociArchive(f, "app:1", "amd64", "text"))
	f.Add(dockerArchive(f, `"app"`))
	f.Fuzz(func(t *testing.T, archive []byte) {
		files, images, _ := unpack(t.Context(), t.TempDir(), bytes.NewReader(archive))
		for _, image := range images {
			if parts, err := inventoryOf(files, image); err != nil || !slices.Contains(parts, image.Root) || len(image.Architectures) == 0 {
				t.Errorf("%+v passes, with %v: %v", image, parts, err)
			}
		}
	})
}
