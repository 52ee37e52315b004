package cri

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/opencontainers/go-digest"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func untar(t *testing.T, archive []byte) (listing string, files map[string][]byte) {
	t.Helper()
	files = map[string][]byte{}
	for r := tar.NewReader(bytes.NewReader(archive)); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return listing, files
		}
		must(t, err)
		files[header.Name], err = io.ReadAll(r)
		must(t, err)
		listing += fmt.Sprintf("%s %s(%s%s) ", header.FileInfo().Mode(), header.Name, header.Linkname, files[header.Name])
	}
}

func TestArchiveIsAnOCILayout(t *testing.T) {
	image := Image{
		Name: "example/a:1", Arch: "arm64", Programs: map[string][]byte{"b": []byte("B"), "a": []byte("A")},
		Links: map[string]string{"sh": "a"}, Modes: map[string]int64{"b": 0o600, "tmp": 0o777},
	}
	archive, err := image.Archive()
	must(t, err)
	if again, _ := image.Archive(); !bytes.Equal(archive, again) {
		t.Error("the same image gave other bytes")
	}
	_, files := untar(t, archive)
	blob := func(d oci.Descriptor) []byte {
		content := files["blobs/sha256/"+d.Digest.Encoded()]
		if digest.FromBytes(content) != d.Digest || int64(len(content)) != d.Size {
			t.Fatalf("the %s is not as described", d.MediaType)
		}
		return content
	}
	var index oci.Index
	must(t, json.Unmarshal(files["index.json"], &index))
	var manifest oci.Manifest
	must(t, json.Unmarshal(blob(index.Manifests[0]), &manifest))
	var config oci.Image
	must(t, json.Unmarshal(blob(manifest.Config), &config))
	if name := index.Manifests[0].Annotations["io.containerd.image.name"]; name != "example/a:1" || config.Architecture != "arm64" {
		t.Errorf("it is %s for %s", name, config.Architecture)
	}
	if got, _ := untar(t, blob(manifest.Layers[0])); got != "drwxrwxrwx tmp() -rwxr-xr-x a(A) -rw------- b(B) Lrwxrwxrwx sh(a) " {
		t.Errorf("its layer has %s", got)
	}
}
