package cri

import (
	"archive/tar"
	"bytes"
	"cmp"
	_ "crypto/sha256" // for digest
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
)

// Image describes an image of one layer.
type Image struct {
	Name   string
	Arch   string
	Config oci.ImageConfig
	// Programs are executable files, and Links symbolic links, by path without the leading slash.
	Programs map[string][]byte
	Links    map[string]string
	// Modes are those of the files that are not 0755. A path that is no file is a folder.
	Modes map[string]int64
}

// Archive returns the image as an OCI layout in a tar file. The same image gives the same bytes.
func (i Image) Archive() ([]byte, error) {
	files := map[string][]byte{oci.ImageLayoutFile: []byte(`{"imageLayoutVersion":"1.0.0"}`)}
	var errs []error
	blob := func(mediaType string, content []byte, err error) oci.Descriptor {
		d := oci.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(content), Size: int64(len(content))}
		files["blobs/sha256/"+d.Digest.Encoded()] = content
		errs = append(errs, err)
		return d
	}
	version := specs.Versioned{SchemaVersion: 2}

	content, err := archive(i.Programs, i.Links, i.Modes)
	layer := blob(oci.MediaTypeImageLayer, content, err)
	content, err = json.Marshal(oci.Image{
		Platform: oci.Platform{OS: "linux", Architecture: i.Arch},
		Config:   i.Config,
		RootFS:   oci.RootFS{Type: "layers", DiffIDs: []digest.Digest{layer.Digest}},
	})
	config := blob(oci.MediaTypeImageConfig, content, err)
	content, err = json.Marshal(oci.Manifest{Versioned: version, MediaType: oci.MediaTypeImageManifest, Config: config, Layers: []oci.Descriptor{layer}})
	manifest := blob(oci.MediaTypeImageManifest, content, err)
	manifest.Annotations = map[string]string{"io.containerd.image.name": i.Name}

	files[oci.ImageIndexFile], err = json.Marshal(oci.Index{Versioned: version, Manifests: []oci.Descriptor{manifest}})
	if err := errors.Join(append(errs, err)...); err != nil {
		return nil, err
	}
	return archive(files, nil, nil)
}

func archive(files map[string][]byte, links map[string]string, modes map[string]int64) ([]byte, error) {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(modes)) {
		if _, isFile := files[name]; !isFile {
			errs = append(errs, w.WriteHeader(&tar.Header{Name: name, Typeflag: tar.TypeDir, Mode: modes[name]}))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		errs = append(errs, w.WriteHeader(&tar.Header{Name: name, Mode: cmp.Or(modes[name], 0o755), Size: int64(len(files[name]))}))
		_, err := w.Write(files[name])
		errs = append(errs, err)
	}
	for _, name := range slices.Sorted(maps.Keys(links)) {
		errs = append(errs, w.WriteHeader(&tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: links[name], Mode: 0o777}))
	}
	err := errors.Join(append(errs, w.Close())...)
	return out.Bytes(), err
}
