// Package compat records what a released rove offered to scripts, and holds today's to that.
//
// releases.txt lists the released commits. For each, testdata has three recordings, which "make compat-record" writes:
//
//	offline.txt  calls of the released binary that need no node: every command, flag and variable
//	live.txt     calls of it on a running server
//	source.txt   what a binary cannot be made to print, taken from the commit's source: every JSON key and condition code
//
// A recording is a list of command lines, each with facts about its result. Today's rove may add facts, but lose none.
package compat

import (
	"embed"
	"errors"
	"fmt"
	"slices"
	"strings"
)

var (
	//go:embed releases.txt
	releases string
	//go:embed testdata
	recordings embed.FS
)

// Releases returns the released commits, oldest first.
func Releases() []string { return strings.Fields(releases) }

// The recordings of a release.
const (
	Offline = "offline.txt"
	Live    = "live.txt"
	Source  = "source.txt"
)

// Path is where a recording is kept, from this package's folder.
func Path(release, recording string) string { return "testdata/" + release + "/" + recording }

// Call is a command line, and facts about its result.
type Call struct {
	// Line may start with NAME=VALUE words. No word holds a space.
	Line  string
	Facts []string
	// Err is how the call failed. It is not recorded.
	Err error
}

// Keeps returns an error that names each of c's facts that a later call lacks.
func (c Call) Keeps(later Call) error {
	lost := slices.DeleteFunc(slices.Clone(c.Facts), func(fact string) bool { return slices.Contains(later.Facts, fact) })
	if len(lost) == 0 {
		return nil
	}
	return errors.Join(fmt.Errorf("%s\n  no longer has %q\n  but has %q", c.Line, lost, later.Facts), later.Err)
}

const prompt = "$ "

// Format returns calls as the text of a recording.
func Format(calls []Call) []byte {
	var text []byte
	for _, c := range calls {
		text = fmt.Appendf(text, "%s%s\n%s\n", prompt, c.Line, strings.Join(c.Facts, "\n"))
	}
	return text
}

// Load returns the calls in a recording.
func Load(release, recording string) ([]Call, error) {
	text, err := recordings.ReadFile(Path(release, recording))
	if err != nil {
		return nil, fmt.Errorf("%w: run make compat-record RELEASE=%s", err, release)
	}
	var calls []Call
	for _, paragraph := range strings.Split("\n"+string(text), "\n"+prompt)[1:] {
		lines := strings.Split(strings.TrimSpace(paragraph), "\n")
		calls = append(calls, Call{Line: lines[0], Facts: lines[1:]})
	}
	if len(calls) == 0 {
		return nil, fmt.Errorf("%s is empty", Path(release, recording))
	}
	return calls, nil
}
