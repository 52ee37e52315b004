package cluster

import (
	"cmp"
	"fmt"
	"slices"
)

// Image is one that an administrator has put on every node.
type Image struct {
	Name string `json:"name"`
	// Root is its index or its manifest, which is of MediaType.
	Root      Blob   `json:"root"`
	MediaType string `json:"mediaType"`
	// Inventory is a JSON list of the blobs that it consists of, and Size is theirs in all.
	Inventory     Blob     `json:"inventory"`
	Size          int64    `json:"size"`
	Architectures []string `json:"architectures"`
}

// Images are the cluster's. Their methods leave the original alone.
//
// That an image is not listed is no reason to delete it, since the datastore may have gone back in time. Only Former is.
type Images struct {
	// Current are sorted by name.
	Current []Image `json:"current,omitempty"`
	// Former are the latest that were deleted or replaced, the oldest first.
	Former []Image `json:"former,omitempty"`
	// Revision rises with each change.
	Revision uint64 `json:"revision,omitempty"`
}

// These bound the cluster state.
const (
	MaxImages       = 1000
	MaxFormerImages = 128
)

// Named finds a current image.
func (all Images) Named(name string) (Image, bool) {
	if i := slices.IndexFunc(all.Current, func(image Image) bool { return image.Name == name }); i >= 0 {
		return all.Current[i], true
	}
	return Image{}, false
}

// With adds images, in place of any with their names.
func (all Images) With(images ...Image) (Images, error) {
	for _, image := range images {
		all = all.Without(image.Name)
		all.Former = slices.DeleteFunc(slices.Clone(all.Former), image.same)
		all.Current = append(slices.Clone(all.Current), image)
		all.Revision++
	}
	slices.SortFunc(all.Current, func(a, b Image) int { return cmp.Compare(a.Name, b.Name) })
	if len(all.Current) > MaxImages {
		return Images{}, fmt.Errorf("a cluster holds at most %d imported images", MaxImages)
	}
	return all, nil
}

// Without deletes an image.
func (all Images) Without(name string) Images {
	gone, listed := all.Named(name)
	if !listed {
		return all
	}
	all.Current = slices.DeleteFunc(slices.Clone(all.Current), gone.same)
	all.Former = append(slices.Clone(all.Former), gone)
	all.Revision++
	all.Former = all.Former[max(0, len(all.Former)-MaxFormerImages):]
	return all
}

func (i Image) same(other Image) bool { return i.Name == other.Name && i.Root == other.Root }

// Deleted reports whether a node's copy of an image is one that somebody has deleted.
func (all Images) Deleted(name string, root Digest) bool {
	_, current := all.Named(name)
	return !current && slices.ContainsFunc(all.Former, func(i Image) bool { return i.Name == name && i.Root.Digest == root })
}
