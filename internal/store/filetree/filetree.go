// Package filetree turns a folder into a tar stream and back, with owners, modes, times, extended attributes, links
// and holes. It trusts neither: a pod may change the folder while it is read, and a node may send any stream.
//
// The stream is PAX, depth first and sorted by name, and starts with the folder itself. It has two additions:
//
//   - archive/tar writes no sparse files. So a file with holes is an empty entry with the record ROVE.size, and then one
//     entry with ROVE.offset for each stretch of data.
//   - A tar that is cut between two entries reads as whole. So the last entry is a global header with ROVE.end.
package filetree

import (
	"fmt"
	"strconv"
	"strings"
)

const (
	sizeRecord   = "ROVE.size"
	offsetRecord = "ROVE.offset"
	endRecord    = "ROVE.end"
	xattrRecord  = "SCHILY.xattr."

	// maxPath also bounds the depth, and so the number of open folders.
	maxPath    = 4096
	bufferSize = 128 << 10
	blockSize  = 4096
)

// Summary describes a stream.
type Summary struct {
	// Size is about how much of a disk the tree takes.
	Size int64 `json:"size"`
	// Changed are the files that were written to, or deleted, while they were read.
	Changed Names `json:"changed,omitzero"`
	// Skipped are devices, and paths that are too long. Sockets are left out too, but hold nothing.
	Skipped Names `json:"skipped,omitzero"`
}

// ending is the value of endRecord.
type ending struct {
	Changed Names `json:"changed,omitzero"`
	Skipped Names `json:"skipped,omitzero"`
	// Failure is why the writer gave up.
	Failure string `json:"failure,omitempty"`
}

// Names counts paths, and keeps the first few.
type Names struct {
	Count int      `json:"count"`
	First []string `json:"first"`
}

const maxNames = 10

func (n *Names) add(path string) {
	n.Count++
	if len(n.First) < maxNames {
		n.First = append(n.First, path)
	}
}

// String quotes the names, since pods choose them.
func (n Names) String() string {
	var quoted []string
	for _, name := range n.First {
		quoted = append(quoted, strconv.Quote(name))
	}
	text := strings.Join(quoted, ", ")
	if more := n.Count - len(n.First); more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}

// keptAttribute leaves out the extended attributes that belong to a machine, such as SELinux's labels.
func keptAttribute(name string) bool {
	return strings.HasPrefix(name, "user.") || strings.HasPrefix(name, "system.posix_acl_") || name == "security.capability"
}
