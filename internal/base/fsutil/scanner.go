package fsutil

import (
	"os"
	"time"

	"rove/internal/base/observe"
)

// Scanner remembers which of a folder's files have been dealt with. The zero value has seen none.
type Scanner struct{ seen map[string]*attempt }

// attempt is how one version of a file has fared.
type attempt struct {
	size     int64
	modified time.Time
	err      error
	pause    observe.Backoff
	again    time.Time
}

func (a *attempt) isOf(info os.FileInfo) bool {
	return a != nil && a.size == info.Size() && a.modified.Equal(info.ModTime())
}

// Scan calls handle for each of the files that is new or has changed, or that failed and whose pause is over. It
// returns, by path, the errors of those that stand failed. A file that is not among paths is forgotten.
func (s *Scanner) Scan(paths []string, retry observe.Backoff, handle func(path string) error) map[string]error {
	seen := map[string]*attempt{}
	failures := map[string]error{}
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil || info.IsDir() {
			continue
		}
		a := s.seen[path]
		changed := !a.isOf(info)
		if changed {
			a = &attempt{size: info.Size(), modified: info.ModTime(), pause: retry}
		}
		if changed || a.err != nil && !time.Now().Before(a.again) {
			a.err = handle(path)
			a.again = time.Now().Add(a.pause.Next())
		}
		seen[path] = a
		if a.err != nil {
			failures[path] = a.err
		}
	}
	s.seen = seen
	return failures
}
