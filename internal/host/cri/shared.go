package cri

import (
	"context"
	"errors"
	"io"
	"maps"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/core/remotes"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"github.com/opencontainers/go-digest"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
)

// sharedLabel marks the images that are here because the cluster lists them.
const sharedLabel = "rove/shared"

// Shared returns the digest of each such image, by name.
func (r *Runtime) Shared(ctx context.Context) (map[string]digest.Digest, error) {
	images, err := r.client.ImageService().List(namespaces.WithNamespace(ctx, Namespace), `labels."`+sharedLabel+`"`)
	digests := map[string]digest.Digest{}
	for _, image := range images {
		digests[image.Name] = image.Target.Digest
	}
	return digests, err
}

// Share pulls such an image, reading the blobs that containerd lacks with open.
func (r *Runtime) Share(ctx context.Context, name string, root oci.Descriptor, open remotes.FetcherFunc) error {
	labels := map[string]string{sharedLabel: "true"}
	maps.Copy(labels, pinned)
	_, err := r.client.Pull(namespaces.WithNamespace(ctx, Namespace), name,
		containerd.WithResolver(resolved{root, open}), containerd.WithPullLabels(labels),
		containerd.WithPullUnpack, containerd.WithPullSnapshotter(r.snapshotter))
	return err
}

// Delete deletes an image's name. Containers that run it go on.
func (r *Runtime) Delete(ctx context.Context, name string) error {
	return r.client.ImageService().Delete(namespaces.WithNamespace(ctx, Namespace), name)
}

// resolved is a registry with one image.
type resolved struct {
	root oci.Descriptor
	open remotes.FetcherFunc
}

func (r resolved) Resolve(_ context.Context, name string) (string, oci.Descriptor, error) {
	return name, r.root, nil
}

func (r resolved) Fetcher(context.Context, string) (remotes.Fetcher, error) { return r.open, nil }

func (resolved) Pusher(context.Context, string) (remotes.Pusher, error) {
	return nil, errors.ErrUnsupported
}

// Blob is one of containerd's, open for reading.
type Blob struct {
	*io.SectionReader
	io.Closer
}

// OpenBlob opens a manifest, a configuration or a layer of any of the node's images.
func (r *Runtime) OpenBlob(ctx context.Context, d digest.Digest) (Blob, error) {
	at, err := r.client.ContentStore().ReaderAt(namespaces.WithNamespace(ctx, Namespace), oci.Descriptor{Digest: d})
	if err != nil {
		return Blob{}, err
	}
	return Blob{io.NewSectionReader(&readAhead{from: at}, 0, at.Size()), at}, nil
}

// readAhead saves calls, since containerd takes one for each read.
type readAhead struct {
	from   content.ReaderAt
	offset int64
	buffer []byte
}

const readAheadSize = 1 << 20

func (r *readAhead) ReadAt(p []byte, offset int64) (n int, _ error) {
	for n < len(p) {
		at := offset + int64(n)
		if at < r.offset || at >= r.offset+int64(len(r.buffer)) {
			if err := r.fill(at); err != nil {
				return n, err
			}
		}
		n += copy(p[n:], r.buffer[at-r.offset:])
	}
	return n, nil
}

func (r *readAhead) fill(offset int64) error {
	size := min(readAheadSize, r.from.Size()-offset)
	if size <= 0 {
		return io.EOF
	}
	if int64(cap(r.buffer)) < size {
		r.buffer = make([]byte, size)
	}
	n, err := r.from.ReadAt(r.buffer[:size], offset)
	r.offset = offset
	r.buffer = r.buffer[:n]
	if n > 0 {
		return nil
	}
	return errors.Join(err, io.ErrUnexpectedEOF)
}
