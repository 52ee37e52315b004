package cri

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/pkg/archive/compression"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"rove/internal/host/payload"
)

// pinned keeps the kubelet from deleting an image that no registry could give back.
var pinned = map[string]string{"io.cri-containerd.pinned": "pinned", "io.cri-containerd.image": "managed"}

// Import takes an archive, compressed or not.
func (r *Runtime) Import(ctx context.Context, archive io.Reader) error {
	ctx = namespaces.WithNamespace(ctx, Namespace)
	plain, err := compression.DecompressStream(archive)
	if err != nil {
		return err
	}
	defer plain.Close()
	images, err := r.client.Import(ctx, plain, containerd.WithImageLabels(pinned), containerd.WithSkipMissing())
	if err == nil && len(images) == 0 {
		return errors.New("it holds no named image")
	}
	for _, image := range images {
		// An image that was pulled before keeps its old labels through an import.
		image.Labels = pinned
		_, pinErr := r.client.ImageService().Update(ctx, image, "labels.io.cri-containerd.pinned")
		err = errors.Join(err, pinErr, containerd.NewImage(r.client, image).Unpack(ctx, r.snapshotter))
	}
	return err
}

// ImportPause makes the sandbox image from the pause program in bin.
func (r *Runtime) ImportPause(ctx context.Context, bin string) error {
	program, err := os.ReadFile(filepath.Join(bin, payload.Pause))
	if err != nil {
		return err
	}
	archive, err := Image{
		Name: payload.PauseImage, Arch: runtime.GOARCH,
		Config:   oci.ImageConfig{User: "65535:65535", Entrypoint: []string{"/pause"}},
		Programs: map[string][]byte{"pause": program},
	}.Archive()
	if err != nil {
		return err
	}
	return r.Import(ctx, bytes.NewReader(archive))
}
