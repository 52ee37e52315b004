// Package volumes is what snapshots and restores know of local-path volumes: which there are, how their data gets into
// an archive, and where it waits between a restore and its return to a node.
package volumes

import (
	"regexp"
	"strings"

	core "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"rove/internal/store/archive"
	"rove/internal/store/filetree"
)

// NodeAnnotation marks the PersistentVolumes that rove made, with their node.
const NodeAnnotation = "rove/node"

var folderName = regexp.MustCompile(`^pvc-[0-9a-f-]{36}_[a-z0-9._-]+$`)

// IsFolderName reports whether rove would give a volume's folder this name. That keeps a PersistentVolume that someone
// has edited from having any other folder read, written or deleted.
func IsFolderName(name string) bool { return folderName.MatchString(name) }

// Of describes a PersistentVolume, if rove made it.
func Of(pv *core.PersistentVolume) (archive.Volume, bool) {
	node := pv.Annotations[NodeAnnotation]
	if node == "" || pv.Spec.Local == nil {
		return archive.Volume{}, false
	}
	v := archive.Volume{Name: pv.Name, Node: node, Path: pv.Spec.Local.Path}
	if claim := pv.Spec.ClaimRef; claim != nil {
		v.Claim = claim.Namespace + "/" + claim.Name
	}
	return v, true
}

// Doomed reports whether a PersistentVolume is rove's, and only waits to be deleted.
func Doomed(pv *core.PersistentVolume) bool {
	_, ours := Of(pv)
	return ours && pv.Status.Phase == core.VolumeReleased && pv.Spec.PersistentVolumeReclaimPolicy == core.PersistentVolumeReclaimDelete
}

// Item is a volume, and what a snapshot has of it.
type Item struct {
	archive.Volume
	archive.Outcome
}

// Held reports whether the snapshot has the volume's data.
func (i Item) Held() bool { return i.Missing == "" }

// Inventory is the volumes of a snapshot.
type Inventory []Item

const keyPrefix = "/registry/persistentvolumes/"

// Note adds the volume that an entry of the datastore describes, if any. So far the snapshot has no data for it.
func (inv *Inventory) Note(e archive.Entry) {
	name, isVolume := strings.CutPrefix(e.Key, keyPrefix)
	if !isVolume {
		return
	}
	var pv core.PersistentVolume
	if _, _, err := scheme.Codecs.UniversalDeserializer().Decode(e.Value, nil, &pv); err != nil || pv.Name != name {
		inv.addMissing(archive.Volume{Name: name}, "its PersistentVolume is stored in a form that rove cannot read")
		return
	}
	if v, ours := Of(&pv); ours && !Doomed(&pv) {
		inv.addMissing(v, "the snapshot was saved without --volumes")
	}
}

func (inv *Inventory) addMissing(v archive.Volume, why string) {
	*inv = append(*inv, Item{v, archive.Outcome{Missing: why}})
}

// Skip treats the snapshot as having no volume's data.
func (inv Inventory) Skip() {
	for i, item := range inv {
		if item.Held() {
			inv[i].Outcome = archive.Outcome{Missing: "it was left out with --skip-volumes"}
		}
	}
}

// Missing returns the volumes whose data the snapshot lacks.
func (inv Inventory) Missing() (missing Inventory) {
	for _, item := range inv {
		if !item.Held() {
			missing = append(missing, item)
		}
	}
	return missing
}

// Size is about how much of a disk the data takes.
func (inv Inventory) Size() (size int64) {
	for _, item := range inv {
		size += item.Size
	}
	return size
}

// Remarks says what a person should know of a volume's data.
func Remarks(s filetree.Summary) (remarks []string) {
	if s.Changed.Count > 0 {
		remarks = append(remarks, "changed while being read: "+s.Changed.String())
	}
	if s.Skipped.Count > 0 {
		remarks = append(remarks, "left out, as devices or overlong paths: "+s.Skipped.String())
	}
	return remarks
}
