// Package images puts an administrator's images on every node, and lets nodes pull from each other. The cluster state says
// which digest each name has, so no node can choose another's content.
package images

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/containerd/containerd/v2/core/content"
	ctrimages "github.com/containerd/containerd/v2/core/images"
	ctrarchive "github.com/containerd/containerd/v2/core/images/archive"
	"github.com/containerd/containerd/v2/pkg/archive/compression"
	"github.com/containerd/containerd/v2/plugins/content/local"
	"github.com/containerd/errdefs"
	"github.com/distribution/reference"
	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/cluster"
	"rove/internal/host/payload"
	"rove/internal/store/blobs"
	"rove/internal/store/volumes"
)

// FullName returns the name that containerd knows an image by, such as docker.io/library/app:latest for app.
func FullName(name string) (string, error) {
	parsed, err := reference.ParseDockerRef(name)
	if err != nil {
		return "", fmt.Errorf("%.100q is no image's name: %w", name, err)
	}
	return parsed.String(), nil
}

// unpacked is an archive in a folder of its own.
type unpacked struct {
	store content.Store
	files blobs.Folder
}

// maxDocument bounds a manifest, an index or an inventory, which are read into memory.
const maxDocument = 4 << 20

// unpack reads an archive of docker save's or in the OCI layout, compressed or not, and returns its images.
func unpack(ctx context.Context, folder string, archive io.Reader) (blobs.Folder, []cluster.Image, error) {
	store, err := local.NewStore(folder)
	if err != nil {
		return "", nil, err
	}
	u := unpacked{store, blobs.Folder(filepath.Join(folder, "blobs", "sha256"))}
	entries, err := u.read(ctx, archive, folder)
	if volumes.IsFull(err) {
		return "", nil, fault.Errorf("the server's disk has no room for it in %s", filepath.Dir(folder)).Remedy("free some of it, or delete other images")
	} else if err != nil {
		return "", nil, fault.Errorf("the archive cannot be read: %w", err).Remedy("give the whole output of docker save, podman save or ctr images export")
	}
	var images []cluster.Image
	for _, entry := range entries {
		name, named := nameOf(entry)
		if !named {
			continue
		}
		image, err := u.describe(ctx, name, entry)
		if err != nil {
			return "", nil, fmt.Errorf("%s: %w", name, err)
		}
		if slices.ContainsFunc(images, func(other cluster.Image) bool { return other.Name == name && other.Root != image.Root }) {
			return "", nil, fault.Errorf("the archive has two images named %s", name).Remedy("save them as one, with an index")
		}
		images = append(images, image)
	}
	if len(images) == 0 {
		return "", nil, fault.Errorf("the archive holds no named image").Remedy("save it by its name, not by its ID")
	}
	return u.files, images, nil
}

func (u unpacked) read(ctx context.Context, archive io.Reader, folder string) ([]oci.Descriptor, error) {
	plain, err := compression.DecompressStream(archive)
	if err != nil {
		return nil, err
	}
	defer plain.Close()
	spared := io.TeeReader(plain, volumes.SparingPods(io.Discard, folder))
	index, err := ctrarchive.ImportIndex(ctx, u.store, spared)
	if err != nil {
		return nil, err
	}
	// A tar file may end at any entry, so only the rest of the stream shows that it was whole.
	if _, err := io.Copy(io.Discard, plain); err != nil {
		return nil, err
	}
	return u.children(ctx, index)
}

func (u unpacked) children(ctx context.Context, parent oci.Descriptor) ([]oci.Descriptor, error) {
	if parent.Size > maxDocument {
		return nil, errors.New("a manifest is too large")
	}
	return ctrimages.Children(ctx, u.store, parent)
}

// nameOf passes over a bare tag, which is all that some OCI layouts give.
func nameOf(entry oci.Descriptor) (name string, named bool) {
	if name, err := FullName(entry.Annotations[ctrimages.AnnotationImageName]); err == nil {
		return name, true
	}
	parsed, err := reference.ParseNormalizedNamed(entry.Annotations[oci.AnnotationRefName])
	if err != nil || reference.IsNameOnly(parsed) {
		return "", false
	}
	return parsed.String(), true
}

func blobOf(d oci.Descriptor) cluster.Blob {
	return cluster.Blob{Digest: cluster.Digest(d.Digest), Size: d.Size}
}

// contents are what is whole of an image.
type contents struct {
	blobs         []cluster.Blob
	architectures []string
}

func (c *contents) add(parts ...oci.Descriptor) {
	for _, part := range parts {
		if !slices.Contains(c.blobs, blobOf(part)) {
			c.blobs = append(c.blobs, blobOf(part))
		}
	}
}

func (u unpacked) describe(ctx context.Context, name string, root oci.Descriptor) (cluster.Image, error) {
	if name == payload.PauseImage {
		return cluster.Image{}, errors.New("that name is rove's own")
	}
	var found contents
	if err := u.walk(ctx, root, &found, 0); err != nil {
		return cluster.Image{}, err
	}
	if len(found.architectures) == 0 {
		return cluster.Image{}, fault.Errorf("the archive lacks a part of it, or it is not for Linux").Remedy("pull or build it again, and save it")
	}
	slices.Sort(found.architectures)
	image := cluster.Image{Name: name, Root: blobOf(root), MediaType: root.MediaType, Architectures: slices.Compact(found.architectures)}
	for _, b := range found.blobs {
		image.Size += b.Size
	}
	inventory, err := json.Marshal(found.blobs)
	if err != nil {
		return image, err
	}
	digester := cluster.NewDigester()
	_, _ = digester.Write(inventory)
	image.Inventory = digester.Blob()
	return image, u.files.Put(image.Inventory, bytes.NewReader(inventory))
}

// walk passes over what is not whole, since an index may list platforms that were not saved.
func (u unpacked) walk(ctx context.Context, d oci.Descriptor, found *contents, depth int) error {
	const maxDepth = 4
	if !u.files.Has(blobOf(d)) || depth > maxDepth || slices.Contains(found.blobs, blobOf(d)) {
		return nil
	}
	children, err := u.children(ctx, d)
	if err != nil {
		return err
	}
	if ctrimages.IsManifestType(d.MediaType) {
		return u.takeManifest(ctx, d, children, found)
	}
	found.add(d)
	for _, child := range children {
		if err := u.walk(ctx, child, found, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (u unpacked) takeManifest(ctx context.Context, manifest oci.Descriptor, parts []oci.Descriptor, found *contents) error {
	config := parts[0]
	lacking := slices.ContainsFunc(parts, func(part oci.Descriptor) bool { return !u.files.Has(blobOf(part)) })
	if lacking || !ctrimages.IsConfigType(config.MediaType) || config.Size > maxDocument {
		return nil
	}
	platform, err := ctrimages.ConfigPlatform(ctx, u.store, config)
	if err != nil && !errdefs.IsNotFound(err) {
		return err
	}
	found.add(manifest)
	found.add(parts...)
	if platform.OS == "linux" {
		found.architectures = append(found.architectures, platform.Architecture)
	}
	return nil
}

// inventoryOf returns the blobs of an image whose inventory is in the folder.
func inventoryOf(files blobs.Folder, image cluster.Image) ([]cluster.Blob, error) {
	if !files.Has(image.Inventory) {
		return nil, os.ErrNotExist
	}
	return fsutil.Load[[]cluster.Blob](files.Path(image.Inventory.Digest))
}
