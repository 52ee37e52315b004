package images

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/containerd/containerd/v2/core/remotes"
	"github.com/opencontainers/go-digest"
	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/builtin/images/imageapi"
	"rove/internal/cluster"
	"rove/internal/store/blobs"
	"rove/internal/store/volumes"
)

// Runtime is a node's containerd. See cri.Runtime.
type Runtime interface {
	Shared(context.Context) (map[string]digest.Digest, error)
	Share(ctx context.Context, name string, root oci.Descriptor, open remotes.FetcherFunc) error
	Delete(ctx context.Context, name string) error
}

// Keeper makes a node hold the cluster's images.
type Keeper struct {
	Images observe.Reader[cluster.Images]
	// Servers are the libraries of other nodes, and Links wakes when there may be more of those.
	Servers blobs.Source
	Links   observe.Source
	// Library is nil on an agent, and Runtime on a server that runs no pods.
	Library *Library
	Runtime Runtime
	// Room returns how much may be written to the runtime's disk.
	Room       func() (int64, error)
	Conditions *health.Conditions

	mu sync.Mutex
	// known has the latest about each name.
	known map[string]imageapi.Holding
	// fetched counts the bytes of the image that is being fetched.
	fetched atomic.Int64
}

// resync is how soon an image is back that somebody has deleted on the node.
const resync = time.Minute

// Run runs until ctx ends. What is being fetched is dropped when the list changes, since it may no longer be wanted.
func (k *Keeper) Run(ctx context.Context) {
	revision := func() uint64 { return k.Images.Get().Revision }
	observe.Follow(ctx, revision, func(ctx context.Context, _ uint64) {
		relinked, unsubscribe := observe.Wake(k.Links)
		defer unsubscribe()
		retry := observe.Backoff{Min: 2 * time.Second, Max: 5 * time.Minute}
		for ctx.Err() == nil {
			if k.keep(ctx, k.Images.Get()) {
				retry.Reset()
				observe.Sleep(ctx, resync)
				continue
			}
			observe.Sleep(ctx, time.Second)
			select {
			case <-ctx.Done():
			case <-relinked:
			case <-time.After(retry.Next()):
			}
		}
	}, k.Images)
}

// keep reports whether all is as it should be.
func (k *Keeper) keep(ctx context.Context, all cluster.Images) (done bool) {
	if len(all.Current)+len(all.Former) == 0 {
		k.Conditions.Replace(health.ClusterImage, nil)
		return true
	}
	held, heldErr := k.held(ctx)
	failures := map[string]string{}
	for _, image := range all.Current {
		err := errors.Join(k.stock(ctx, image), heldErr)
		if err == nil {
			err = k.unpack(ctx, image, held[image.Name])
		}
		if ctx.Err() != nil {
			return false
		}
		k.conclude(image, err)
		if err != nil {
			failures[image.Name] = fmt.Sprintf("cannot get the image %s: %v", image.Name, err)
		}
	}
	if err := errors.Join(k.prune(ctx, all, held), heldErr); err != nil && ctx.Err() == nil && len(failures) == 0 {
		failures[""] = fmt.Sprintf("cannot delete an image: %v", err)
	}
	k.Conditions.Replace(health.ClusterImage, failures)
	return len(failures) == 0
}

func (k *Keeper) held(ctx context.Context) (map[string]digest.Digest, error) {
	if k.Runtime == nil {
		return nil, nil
	}
	return k.Runtime.Shared(ctx)
}

func (k *Keeper) stock(ctx context.Context, image cluster.Image) error {
	if k.Library == nil {
		return nil
	}
	k.fetched.Store(0)
	return k.Library.Stock(ctx, image, counted{k.Servers, k, image})
}

func (k *Keeper) runs(image cluster.Image) bool {
	return k.Runtime == nil || slices.Contains(image.Architectures, runtime.GOARCH)
}

func (k *Keeper) unpack(ctx context.Context, image cluster.Image, held digest.Digest) error {
	root := oci.Descriptor{MediaType: image.MediaType, Digest: digest.Digest(image.Root.Digest), Size: image.Root.Size}
	if k.Runtime == nil || !k.runs(image) || held == root.Digest {
		return nil
	}
	var from blobs.Source = counted{k.Servers, k, image}
	if k.Library != nil {
		from = k.Library.Files
	} else {
		k.fetched.Store(0)
	}
	room, err := k.Room()
	if err != nil {
		return err
	}
	// containerd asks only for what it lacks, and for all of that at once.
	var needed atomic.Int64
	return k.Runtime.Share(ctx, image.Name, root, func(ctx context.Context, d oci.Descriptor) (io.ReadCloser, error) {
		if need := needed.Add(footprint(d)); need > room {
			return nil, fmt.Errorf("the disk has room for %s, and the image needs at least %s", volumes.Bytes(room), volumes.Bytes(need))
		}
		return from.Open(ctx, cluster.Digest(d.Digest))
	})
}

// footprint estimates the disk space of a layer, which is kept both as it came and unpacked.
func footprint(d oci.Descriptor) int64 {
	const compression = 3
	if strings.HasSuffix(d.MediaType, "gzip") || strings.HasSuffix(d.MediaType, "zstd") {
		return (1 + compression) * d.Size
	}
	return 2 * d.Size
}

func (k *Keeper) prune(ctx context.Context, all cluster.Images, held map[string]digest.Digest) (err error) {
	for name, root := range held {
		if all.Deleted(name, cluster.Digest(root)) {
			err = errors.Join(err, k.Runtime.Delete(ctx, name))
		}
	}
	if k.Library != nil {
		err = errors.Join(err, k.Library.Sweep(ctx, all))
	}
	return err
}

func (k *Keeper) conclude(image cluster.Image, err error) {
	h := imageapi.Holding{State: imageapi.Present}
	if err != nil {
		h = imageapi.Holding{State: imageapi.Failed, Error: err.Error()}
	} else if !k.runs(image) {
		h.State = imageapi.OtherArchitecture
	}
	k.note(image, h)
}

func (k *Keeper) note(image cluster.Image, h imageapi.Holding) {
	h.Name = image.Name
	h.Digest = image.Root.Digest
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.known == nil {
		k.known = map[string]imageapi.Holding{}
	}
	k.known[image.Name] = h
}

// Holdings says how the node stands with each image. That one is present is asked of containerd.
func (k *Keeper) Holdings(ctx context.Context) ([]imageapi.Holding, error) {
	all := k.Images.Get()
	held, err := k.held(ctx)
	if err != nil {
		return nil, fmt.Errorf("containerd does not answer: %w", err)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	holdings := []imageapi.Holding{}
	for _, image := range all.Current {
		h := k.known[image.Name]
		lost := h.State == imageapi.Present && k.Runtime != nil && cluster.Digest(held[image.Name]) != h.Digest
		if h.Digest != image.Root.Digest || lost {
			h = imageapi.Holding{Name: image.Name, Digest: image.Root.Digest, State: imageapi.Fetching}
		} else if h.State == imageapi.Fetching {
			h.Fetched = k.fetched.Load()
		}
		holdings = append(holdings, h)
	}
	for name, root := range held {
		if all.Deleted(name, cluster.Digest(root)) {
			holdings = append(holdings, imageapi.Holding{Name: name, Digest: cluster.Digest(root), State: imageapi.Deleting})
		}
	}
	return holdings, nil
}

// counted is a source whose reads show as an image's progress.
type counted struct {
	blobs.Source
	keeper *Keeper
	image  cluster.Image
}

func (c counted) Open(ctx context.Context, d cluster.Digest) (blobs.Content, error) {
	content, err := c.Source.Open(ctx, d)
	if err != nil {
		return content, err
	}
	c.keeper.note(c.image, imageapi.Holding{State: imageapi.Fetching})
	content.ReadSeekCloser = counter{content.ReadSeekCloser, &c.keeper.fetched}
	return content, nil
}

type counter struct {
	io.ReadSeekCloser
	count *atomic.Int64
}

func (c counter) Read(p []byte) (int, error) {
	n, err := c.ReadSeekCloser.Read(p)
	c.count.Add(int64(n))
	return n, err
}
