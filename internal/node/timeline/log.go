// Package timeline notes what happens to a node, and what it sees happen to others, for "rove history".
package timeline

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"rove/internal/base/clock"
	"rove/internal/base/fsutil"
	"rove/internal/mesh/report"
)

// The files of a timeline, which lie among the logs.
const (
	newerFile  = "history.jsonl"
	olderFile  = "history-older.jsonl"
	memoryFile = "history.json"
)

// Files lists them.
var Files = []string{newerFile, olderFile, memoryFile}

const (
	// fileSize bounds each of the two files of events.
	fileSize   = 256 << 10
	maxMessage = 400
)

// Log keeps a node's events on its disk.
type Log struct {
	Dir    string
	Logger *slog.Logger
}

// mu guards the files, which no other process writes.
var mu sync.Mutex

// Note adds an event that happens now.
func (l Log) Note(kind report.EventKind, subject, message string) {
	l.Add(report.Event{Time: clock.Now(), Kind: kind, Subject: subject, Message: message})
}

// Add adds events. A disk that does not take them stops nothing else.
func (l Log) Add(events ...report.Event) {
	if len(events) == 0 {
		return
	}
	var text bytes.Buffer
	for _, e := range events {
		e.Time = e.Time.UTC().Round(time.Millisecond)
		e.Message = fmt.Sprintf("%.*s", maxMessage, e.Message)
		_ = json.NewEncoder(&text).Encode(e) // only a year beyond 9999 fails
	}
	if err := l.append(text.Bytes()); err != nil {
		l.Logger.Warn("cannot add to the history", "error", err)
	}
}

func (l Log) append(text []byte) error {
	mu.Lock()
	defer mu.Unlock()
	path := filepath.Join(l.Dir, newerFile)
	if info, err := os.Stat(path); err == nil && info.Size()+int64(len(text)) > fileSize {
		if err := fsutil.Rename(path, filepath.Join(l.Dir, olderFile)); err != nil {
			return err
		}
	}
	if err := fsutil.MakeDir(l.Dir, 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, fsutil.Private)
	if err != nil {
		return err
	}
	if isTorn(file) {
		text = append([]byte("\n"), text...)
	}
	_, err = file.Write(text)
	return errors.Join(err, file.Sync(), file.Close())
}

// isTorn reports whether a power cut or a full disk has left half a line.
func isTorn(file *os.File) bool {
	info, err := file.Stat()
	if err != nil || info.Size() == 0 {
		return false
	}
	var last [1]byte
	_, err = file.ReadAt(last[:], info.Size()-1)
	return err != nil || last[0] != '\n'
}

// Events returns those within this long before now, or all for zero.
func (l Log) Events(within time.Duration) (report.Events, error) {
	mu.Lock()
	defer mu.Unlock()
	answer := report.Events{Now: clock.Now()}
	for _, name := range []string{olderFile, newerFile} {
		text, err := os.ReadFile(filepath.Join(l.Dir, name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return answer, err
		}
		answer.Events = append(answer.Events, parse(text)...)
	}
	if within > 0 {
		answer.Events = since(answer.Events, answer.Now.Add(-within))
	}
	return answer, nil
}

// parse leaves out the lines that are damaged.
func parse(text []byte) (events []report.Event) {
	for line := range bytes.Lines(text) {
		var e report.Event
		if json.Unmarshal(line, &e) == nil && e.Message != "" {
			events = append(events, e)
		}
	}
	return events
}

// since keeps all that follows the first event of that time, so also what was noted before the clock was set.
func since(events []report.Event, from time.Time) []report.Event {
	i := slices.IndexFunc(events, func(e report.Event) bool { return !e.Time.Before(from) })
	if i < 0 {
		return nil
	}
	return events[i:]
}
