// Package logs reads the logs of a node's components, piece by piece.
package logs

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"rove/internal/base/fault"
	"rove/internal/base/observe"
	"rove/internal/mesh/report"
)

const (
	// pieceSize keeps a piece within one frame, however JSON has to escape it.
	pieceSize = 256 << 10
	longPoll  = 5 * time.Second
)

// Folder holds a log for each component, and the older ones that rotation leaves.
type Folder string

var current = regexp.MustCompile(`^([a-z-]+)\.log$`)

// Components returns the names that have a log.
func (f Folder) Components() (names []string) {
	entries, _ := os.ReadDir(string(f))
	for _, entry := range entries {
		if match := current.FindStringSubmatch(entry.Name()); match != nil {
			names = append(names, match[1])
		}
	}
	return names
}

// Read answers report.ReadLog.
func (f Folder) Read(ctx context.Context, r report.LogRequest) (report.LogPiece, error) {
	if names := f.Components(); !slices.Contains(names, r.Component) {
		return report.LogPiece{}, fault.Errorf("this node has no log of %q", r.Component).Remedy("it has these: %s", strings.Join(names, ", "))
	}
	for deadline := time.Now().Add(longPoll); ; {
		piece, err := f.read(r)
		if err != nil || len(piece.Lines) > 0 || !r.Wait || time.Now().After(deadline) || !observe.Sleep(ctx, 200*time.Millisecond) {
			return piece, err
		}
		r.From = piece.Next
	}
}

func (f Folder) read(r report.LogRequest) (report.LogPiece, error) {
	path := filepath.Join(string(f), r.Component+".log")
	file, end, err := open(path)
	if err != nil {
		return report.LogPiece{}, err
	}
	defer file.Close()
	from := report.LogPosition{Inode: end.Inode}
	switch {
	case r.From == report.LogPosition{}:
		if from.Offset, err = tail(file, end.Offset, r.Tail); err != nil {
			return report.LogPiece{}, err
		}
	case r.From.Inode != end.Inode:
		if rest := f.rotated(r); len(rest.Lines) > 0 {
			rest.More = true
			return rest, nil
		}
	case r.From.Offset <= end.Offset: // or else someone has emptied it
		from = r.From
	}
	return readPiece(file, from)
}

// rotated reads on in the file that was the log at the time of the last piece, if that is still there.
func (f Folder) rotated(r report.LogRequest) (piece report.LogPiece) {
	entries, _ := os.ReadDir(string(f))
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), r.Component+"-2") {
			continue
		}
		file, end, err := open(filepath.Join(string(f), entry.Name()))
		if err != nil {
			continue
		}
		if end.Inode == r.From.Inode {
			piece, _ = readPiece(file, r.From)
		}
		file.Close()
	}
	return piece
}

func open(path string) (_ *os.File, end report.LogPosition, _ error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, end, err
	}
	info, err := file.Stat()
	if err != nil {
		file.Close()
		return nil, end, err
	}
	return file, report.LogPosition{Inode: info.Sys().(*syscall.Stat_t).Ino, Offset: info.Size()}, nil
}

// readPiece leaves a line that is unfinished for later, unless it fills the piece.
func readPiece(file io.ReaderAt, from report.LogPosition) (report.LogPiece, error) {
	text := make([]byte, pieceSize)
	n, err := file.ReadAt(text, from.Offset)
	if err != nil && !errors.Is(err, io.EOF) {
		return report.LogPiece{}, err
	}
	piece := report.LogPiece{Next: from, More: n == pieceSize}
	whole := bytes.LastIndexByte(text[:n], '\n') + 1
	if whole == 0 && piece.More {
		whole = n
	}
	for line := range strings.Lines(string(text[:whole])) {
		piece.Lines = append(piece.Lines, strings.TrimSuffix(line, "\n"))
	}
	piece.Next.Offset += int64(whole)
	return piece, nil
}

// tail returns where the last whole lines of a file begin. A negative number of them means all.
func tail(file io.ReaderAt, size int64, lines int) (offset int64, err error) {
	block := make([]byte, 32<<10)
	for end := size; end > 0 && lines >= 0; end -= int64(len(block)) {
		block = block[:min(end, int64(len(block)))]
		start := end - int64(len(block))
		if _, err := file.ReadAt(block, start); err != nil {
			return 0, err
		}
		for i, b := range slices.Backward(block) {
			if b != '\n' {
				continue
			}
			if lines == 0 {
				return start + int64(i) + 1, nil
			}
			lines--
		}
	}
	return 0, nil
}
