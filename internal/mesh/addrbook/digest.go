package addrbook

import (
	"crypto/sha256"
	"maps"
	"slices"
	"strconv"

	"rove/internal/cluster/identity"
)

// sum hashes a line for each member, with its ID and serial. Every version does it alike. While all nodes move, a server
// does it for each new link, so it avoids sorting and fmt.
func (b *Book) sum() []byte {
	own := b.own.ID()
	if b.byID == nil {
		b.byID = slices.AppendSeq([]identity.ID{own}, maps.Keys(b.peers))
		slices.Sort(b.byID)
	}
	hash := sha256.New()
	var line []byte
	for _, id := range b.byID {
		serial := b.peers[id].Serial
		if id == own {
			serial = b.own.Serial
		}
		line = append(line[:0], id...)
		line = append(line, ' ')
		line = strconv.AppendUint(line, serial, 10)
		line = append(line, '\n')
		hash.Write(line)
	}
	return hash.Sum(nil)
}
