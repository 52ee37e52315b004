package daemon

import (
	"os"
	"strings"
	"syscall"
)

// A new build is first run as the child of the old one, its guard. The two are different versions, so these never change.
const (
	// GuardVariable is set for such a child, to the path of the installed binary.
	GuardVariable = "_ROVE_GUARDED"
	// StatusRestart is the exit status by which it asks its guard to start the installed binary.
	StatusRestart = 75
)

// commandLine is a copy of os.Args from before the secrets are blotted out of that.
var commandLine = cloneAll(os.Args)

func cloneAll(texts []string) (clones []string) {
	for _, text := range texts {
		clones = append(clones, strings.Clone(text))
	}
	return clones
}

// CommandLine returns this process's, as it was given.
func CommandLine() []string { return cloneAll(commandLine) }

// Guarded reports whether this process is the child of a guard.
func Guarded() bool { return os.Getenv(GuardVariable) != "" }

// Installed returns the path of the binary that the next start will run.
func Installed() (string, error) {
	if Guarded() {
		return os.Getenv(GuardVariable), nil
	}
	return os.Executable()
}

// StartAgain runs the same command in place of this process. That keeps its ID, so whoever started it notices nothing.
func StartAgain() error {
	if Guarded() {
		os.Exit(StatusRestart)
	}
	program, err := Installed()
	if err != nil {
		return err
	}
	return syscall.Exec(program, commandLine, os.Environ())
}
