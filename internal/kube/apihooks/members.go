package apihooks

import (
	"context"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"rove/internal/base/fsutil"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/mesh/addrbook"
)

// Barred returns a function that knows the groups of nodes which are not members, and follows the file until ctx ends.
// The file lists who is a member, since those who were have no bound.
func (h *Hooks) Barred(ctx context.Context) (func(groups []string) bool, error) {
	members := &memberFile{path: h.members}
	if err := members.load(); err != nil {
		return nil, err
	}
	go func() {
		for observe.Sleep(ctx, 500*time.Millisecond) {
			_ = members.load() // the last list stays the best known
		}
	}()
	return func(groups []string) bool { return slices.ContainsFunc(groups, members.bars) }, nil
}

type memberFile struct {
	path   string
	groups atomic.Pointer[[]string]
}

func (f *memberFile) load() error {
	text, err := os.ReadFile(f.path)
	if err == nil {
		f.groups.Store(new(strings.Fields(string(text))))
	}
	return err
}

func (f *memberFile) lists(group string) bool {
	_, found := slices.BinarySearch(*f.groups.Load(), group)
	return found
}

func (f *memberFile) bars(group string) bool {
	if !strings.HasPrefix(group, cluster.GroupPrefix) || f.lists(group) {
		return false
	}
	// It may have joined a moment ago.
	text, _ := os.ReadFile(f.path)
	return !strings.Contains(string(text), group+"\n")
}

// WriteMembers writes the file that Barred follows. A node counts if the book does not bar it, and it is there or in the
// roster: after a restore the roster may lack some.
func WriteMembers(path string, roster cluster.Roster, book *addrbook.Book) error {
	var claims []cluster.Claim
	for _, entry := range book.Entries() {
		claims = append(claims, entry.Claim)
	}
	for _, entry := range roster.Entries {
		claims = append(claims, cluster.Claim{Member: entry.Member, Epoch: book.Own().Epoch})
	}
	var lines []string
	for _, claim := range claims {
		if !book.Bars(claim) {
			lines = append(lines, cluster.Group(claim.ID())+"\n")
		}
	}
	slices.Sort(lines)
	return fsutil.Write(path, []byte(strings.Join(slices.Compact(lines), "")), fsutil.Private)
}
