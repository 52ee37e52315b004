package apihooks

import (
	"bytes"
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"rove/internal/base/fsutil"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/mesh/addrbook"
)

var errRemoved = errors.New("this node was removed from the cluster")

// Barred returns a function that says why a user is turned away: it is a node that is no member, or a person whose
// certificate was revoked. It follows the file, and ends such people's open requests, until ctx ends.
func (h *Hooks) Barred(ctx context.Context) (func(user string, groups []string) error, error) {
	if err := h.members.load(); err != nil {
		return nil, err
	}
	go func() {
		for observe.Sleep(ctx, 500*time.Millisecond) {
			_ = h.members.load() // the last list stays the best known
			h.callers.cut(h.members.judgeCertificate)
		}
	}()
	return h.members.judge, nil
}

// memberFile lists who counts, since those who once did have no bound.
type memberFile struct {
	path   string
	latest atomic.Pointer[memberList]
	// loading keeps an older list from landing on a newer one.
	loading sync.Mutex
}

type memberList struct {
	text   []byte
	groups []string
	people cluster.Admitted
}

func (f *memberFile) load() error {
	f.loading.Lock()
	defer f.loading.Unlock()
	text, err := os.ReadFile(f.path)
	if err != nil {
		return err
	}
	if last := f.latest.Load(); last == nil || !bytes.Equal(last.text, text) {
		groups := strings.Fields(string(text))
		f.latest.Store(&memberList{text, groups, cluster.AdmittedBy(groups)})
	}
	return nil
}

func (f *memberFile) judge(user string, groups []string) error {
	if f.latest.Load().judge(user, groups) == nil {
		return nil
	}
	_ = f.load() // it may have been added a moment ago
	return f.latest.Load().judge(user, groups)
}

func (l *memberList) judge(user string, groups []string) error {
	for _, group := range groups {
		if !strings.HasPrefix(group, cluster.GroupPrefix) {
			continue
		}
		if _, listed := slices.BinarySearch(l.groups, group); !listed {
			return errRemoved
		}
	}
	return l.people.Judge(user, groups)
}

// WriteMembers writes the file that Barred follows. A node counts if the book does not bar it, and it is there or in the
// roster: after a restore the roster may lack some.
func WriteMembers(path string, roster cluster.Roster, book *addrbook.Book) error {
	epoch := book.Own().Epoch
	var claims []cluster.Claim
	for _, entry := range book.Entries() {
		claims = append(claims, entry.Claim)
	}
	for _, entry := range roster.Entries {
		claims = append(claims, cluster.Claim{Member: entry.Member, Epoch: epoch})
	}
	groups := roster.Admitted(epoch).Groups()
	for _, claim := range claims {
		if !book.Bars(claim) {
			groups = append(groups, cluster.Group(claim.ID()))
		}
	}
	slices.Sort(groups)
	return fsutil.Write(path, []byte(strings.Join(slices.Compact(groups), "\n")+"\n"), fsutil.Private)
}
