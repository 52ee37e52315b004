// Package supervisortest gives tests a real supervisor whose programs are all one shell script.
package supervisortest

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"rove/internal/base/health"
	"rove/internal/host/supervisor"
)

// Broken makes a job fail, if it is in the job's input.
const Broken = "broken"

// script logs its arguments. Only a child runs in the root folder.
const script = `#!/bin/sh
echo "$*" >&2
[ "$(pwd)" = / ] && exec sleep 600
! grep ` + Broken + "\n"

// New returns a supervisor that is closed when the test ends. Its children run until they are stopped.
func New(t testing.TB) *supervisor.Supervisor {
	t.Helper()
	dir := t.TempDir()
	path := filepath.Join(dir, "program")
	s := &supervisor.Supervisor{Executable: func(string) (string, error) { return path, nil }, LogDir: dir, Conditions: &health.Conditions{}, Log: slog.New(slog.DiscardHandler)}
	// A process that was forked meanwhile would hold the file open for writing, and it could not be run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := os.WriteFile(path, []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// Starts returns a program's arguments at each of its starts.
func Starts(s *supervisor.Supervisor, program string) (starts []string) {
	text, _ := os.ReadFile(filepath.Join(s.LogDir, program+".log"))
	for line := range strings.Lines(string(text)) {
		if args, whole := strings.CutSuffix(line, "\n"); whole {
			starts = append(starts, args)
		}
	}
	return starts
}

// State returns that of a child, which is zero if the supervisor has none of that name.
func State(s *supervisor.Supervisor, program string) supervisor.State {
	for _, state := range s.States() {
		if state.Name == program {
			return state
		}
	}
	return supervisor.State{}
}
