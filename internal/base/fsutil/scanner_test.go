package fsutil

import (
	"errors"
	"fmt"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"rove/internal/base/observe"
)

func TestScanner(t *testing.T) {
	dir := t.TempDir()
	path := dir + "/file"
	synctest.Test(t, func(t *testing.T) {
		var s Scanner
		var result error
		write := func(text string, second int64) {
			must(t, errors.Join(os.WriteFile(path, []byte(text), Private), os.Chtimes(path, time.Time{}, time.Unix(second, 0))))
		}
		scan := func(when string, after time.Duration, want string) {
			t.Helper()
			time.Sleep(after)
			calls := 0
			failures := s.Scan([]string{dir, path}, observe.Backoff{Min: 2 * time.Second, Max: time.Minute}, func(string) error {
				calls++
				return result
			})
			if got := fmt.Sprintf("%d %v", calls, failures[path]); got != want {
				t.Errorf("%s: got %s, want %s", when, got, want)
			}
		}
		scan("absent", 0, "0 <nil>")
		write("one", 1)
		scan("new", 0, "1 <nil>")
		scan("unchanged", time.Hour, "0 <nil>")
		write("two", 2)
		scan("of another time", 0, "1 <nil>")
		result = errors.New("bad")
		write("three", 2)
		scan("of another size", 0, "1 bad")
		scan("in the first pause", time.Second, "0 bad")
		scan("after the first pause", time.Second, "1 bad")
		scan("in the second pause", 3*time.Second, "0 bad")
		result = nil
		write("four", 3)
		scan("mended in a pause", 0, "1 <nil>")
		must(t, os.Remove(path))
		scan("removed", 0, "0 <nil>")
		write("four", 3)
		scan("put back", 0, "1 <nil>")
	})
}
