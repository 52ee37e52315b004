// Package transcript runs tests that are written as text. Each line of testdata/*.txt is a command, then
// "=>" and its result if it has one. Lines that start with # are comments.
package transcript

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Driver carries out one command, and returns its result.
type Driver func(verb string, args []string) string

// Run runs each transcript with a new driver.
func Run(t *testing.T, newDriver func() Driver) {
	t.Helper()
	paths, _ := filepath.Glob("testdata/*.txt")
	if len(paths) == 0 {
		t.Fatal("there are no transcripts")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			drive := newDriver()
			for i, line := range strings.Split(string(text), "\n") {
				command, want, _ := strings.Cut(line, "=>")
				words := strings.Fields(command)
				if len(words) == 0 || strings.HasPrefix(line, "#") {
					continue
				}
				if got := drive(words[0], words[1:]); got != strings.TrimSpace(want) {
					t.Fatalf("%s:%d: %s\ngot: %s", path, i+1, line, got)
				}
			}
		})
	}
}
