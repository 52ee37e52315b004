package images

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/cluster"
	"rove/internal/store/blobs"
)

// Catalogue is the datastore's list of images.
type Catalogue interface {
	FetchImages(context.Context) (cluster.Images, error)
	ChangeImages(context.Context, func(cluster.Images) (cluster.Images, error)) (cluster.SignedState, error)
}

// Library is a server's copy of every image, for all architectures. Nodes fetch from it.
type Library struct {
	Files     blobs.Folder
	Catalogue Catalogue
	// Changed is given each cluster state that the library has written.
	Changed func(cluster.SignedState)

	// mu keeps a sweep from the blobs of an image that is not listed yet.
	mu sync.Mutex
}

const incoming = "incoming-"

// Tidy deletes what a crash has left of imports. It is for before the first.
func (l *Library) Tidy() (err error) {
	folders, _ := filepath.Glob(filepath.Join(string(l.Files), incoming+"*"))
	for _, folder := range folders {
		err = errors.Join(err, os.RemoveAll(folder))
	}
	return err
}

// Import lists the images of an archive. One that is not whole changes nothing.
func (l *Library) Import(ctx context.Context, archive io.Reader) ([]cluster.Image, error) {
	if err := fsutil.MakeDir(string(l.Files), 0o700); err != nil {
		return nil, err
	}
	folder, err := os.MkdirTemp(string(l.Files), incoming)
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder)
	files, images, err := unpack(ctx, folder, archive)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, image := range images {
		if err := l.adopt(files, image); err != nil {
			return nil, err
		}
	}
	return images, l.change(ctx, func(all cluster.Images) (cluster.Images, error) { return all.With(images...) })
}

// adopt links an image's blobs into the library. They replace what is there, so an import also mends a damaged copy.
func (l *Library) adopt(from blobs.Folder, image cluster.Image) error {
	parts, err := inventoryOf(from, image)
	if err != nil {
		return err
	}
	link := filepath.Join(string(from), "link")
	for _, part := range append(parts, image.Inventory) {
		if err := errors.Join(os.RemoveAll(link), os.Link(from.Path(part.Digest), link)); err != nil {
			return err
		}
		if err := fsutil.Rename(link, l.Files.Path(part.Digest)); err != nil {
			return err
		}
	}
	return nil
}

func (l *Library) change(ctx context.Context, change func(cluster.Images) (cluster.Images, error)) error {
	state, err := l.Catalogue.ChangeImages(ctx, change)
	if err == nil {
		l.Changed(state)
	}
	return err
}

// Delete takes images off the list, all or none.
func (l *Library) Delete(ctx context.Context, names []string) (deleted []cluster.Image, err error) {
	err = l.change(ctx, func(listed cluster.Images) (cluster.Images, error) {
		deleted = nil
		left := listed
		for _, name := range names {
			full, err := FullName(name)
			if err != nil {
				return listed, err
			}
			image, has := listed.Named(full)
			if !has {
				return listed, fault.Errorf("no image %s was imported", full).Remedy("rove image list shows those that were")
			}
			deleted = append(deleted, image)
			left = left.Without(full)
		}
		return left, nil
	})
	return deleted, err
}

// Stock fetches what the library lacks of an image.
func (l *Library) Stock(ctx context.Context, image cluster.Image, from blobs.Source) error {
	if err := l.Files.Fetch(ctx, image.Inventory, from); err != nil {
		return err
	}
	parts, err := inventoryOf(l.Files, image)
	if err != nil {
		return err
	}
	for _, part := range parts {
		if err := l.Files.Fetch(ctx, part, from); err != nil {
			return err
		}
	}
	return nil
}

// Sweep deletes the blobs that only deleted or replaced images have. It asks the datastore if known shows any such.
func (l *Library) Sweep(ctx context.Context, known cluster.Images) error {
	if len(l.garbage(known)) == 0 {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	current, err := l.Catalogue.FetchImages(ctx)
	if err != nil {
		return err
	}
	for _, d := range l.garbage(current) {
		if err := l.Files.Remove(d); err != nil {
			return err
		}
	}
	return nil
}

// garbage has each inventory after its blobs, so that a sweep that is cut short can be finished.
func (l *Library) garbage(all cluster.Images) (garbage []cluster.Digest) {
	for _, image := range all.Former {
		if parts, err := inventoryOf(l.Files, image); err == nil {
			for _, part := range append(parts, image.Inventory) {
				garbage = append(garbage, part.Digest)
			}
		}
	}
	if garbage == nil {
		return nil
	}
	used := map[cluster.Digest]bool{}
	for _, image := range all.Current {
		parts, err := inventoryOf(l.Files, image)
		if err != nil {
			return nil // any blob may be one of that image's
		}
		for _, part := range append(parts, image.Inventory) {
			used[part.Digest] = true
		}
	}
	return slices.DeleteFunc(garbage, func(d cluster.Digest) bool { return used[d] })
}
