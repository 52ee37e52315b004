package cri

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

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

// retryAfter is how soon an archive that failed is tried again though it has not changed.
const retryAfter = time.Minute

// Folder imports the archives that appear in a folder.
type Folder struct {
	Path    string
	Runtime *Runtime
	tried   map[string]attempt
}

type attempt struct {
	size     int64
	modified time.Time
	at       time.Time
	err      error
}

// Scan imports what is new or has changed, and returns a message for each archive that failed. One that
// is still being copied fails now, and has changed by the next scan.
func (f *Folder) Scan(ctx context.Context) (failures map[string]string) {
	entries, _ := os.ReadDir(f.Path)
	tried, failures := map[string]attempt{}, map[string]string{}
	for _, entry := range entries {
		path := filepath.Join(f.Path, entry.Name())
		info, err := os.Stat(path)
		if err != nil || info.IsDir() || !isArchive(entry.Name()) {
			continue
		}
		a := f.tried[path]
		if a.size != info.Size() || !a.modified.Equal(info.ModTime()) || a.err != nil && time.Since(a.at) > retryAfter {
			a = attempt{info.Size(), info.ModTime(), time.Now(), f.importFile(ctx, path)}
		}
		if tried[path] = a; a.err != nil {
			failures[entry.Name()] = fmt.Sprintf("cannot import %s: %v", path, a.err)
		}
	}
	f.tried = tried
	return failures
}

func isArchive(name string) bool {
	return !strings.HasPrefix(name, ".") && slices.ContainsFunc([]string{".tar", ".tar.gz", ".tgz", ".tar.zst"}, func(suffix string) bool {
		return strings.HasSuffix(name, suffix)
	})
}

func (f *Folder) importFile(ctx context.Context, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return f.Runtime.Import(ctx, file)
}
