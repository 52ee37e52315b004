package supervisor

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"gopkg.in/natefinch/lumberjack.v2"
)

// OpenLog returns a component's log file, which rotates at 10 MB and keeps two older ones.
func OpenLog(dir, name string) *lumberjack.Logger {
	return &lumberjack.Logger{Filename: filepath.Join(dir, name+".log"), MaxSize: 10, MaxBackups: 2}
}

// unfailing drops what cannot be written, so that a full disk does not break a child's pipe.
type unfailing struct{ io.Writer }

func (u unfailing) Write(p []byte) (int, error) {
	_, _ = u.Writer.Write(p)
	return len(p), nil
}

const (
	tailBytes = 8 << 10
	tailLines = 5
)

// tail remembers the end of what is written to it.
type tail struct{ text []byte }

func (t *tail) Write(p []byte) (int, error) {
	t.text = append(t.text, p...)
	if excess := len(t.text) - tailBytes; excess > 0 {
		t.text = t.text[:copy(t.text, t.text[excess:])]
	}
	return len(p), nil
}

// quote returns the last lines, laid out to follow an error.
func (t *tail) quote(path string) string {
	lines := strings.FieldsFunc(string(t.text), func(r rune) bool { return r == '\n' })
	if len(lines) == 0 {
		return ""
	}
	// A program that rejects a flag says why, and then prints a page of usage.
	if usage := slices.Index(lines, "Usage:"); usage > 0 {
		lines = lines[:usage]
	}
	quote := "; " + path + " ends:"
	for _, line := range lines[max(0, len(lines)-tailLines):] {
		quote += fmt.Sprintf("\n    | %.300s", line)
	}
	return quote
}
