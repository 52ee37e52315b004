// Package fault gives errors what a person needs from them: a remedy, and the right exit status.
package fault

import (
	"errors"
	"fmt"
	"strings"
)

// Error is a cause with a remedy.
type Error struct {
	cause  error
	remedy string
	usage  bool
}

// Errorf describes a failure.
func Errorf(format string, args ...any) *Error {
	return &Error{cause: fmt.Errorf(format, args...)}
}

// Usagef describes wrong usage or configuration.
func Usagef(format string, args ...any) *Error {
	return &Error{cause: fmt.Errorf(format, args...), usage: true}
}

// Remedy says what to do about e.
func (e *Error) Remedy(format string, args ...any) *Error {
	return &Error{cause: e.cause, remedy: fmt.Sprintf(format, args...), usage: e.usage}
}

func (e *Error) Error() string {
	if e.remedy == "" {
		return e.cause.Error()
	}
	return e.cause.Error() + arrow + e.remedy
}

func (e *Error) Unwrap() error { return e.cause }

// Split takes apart the text of an error, which may have crossed a socket, at its last remedy.
func Split(text string) (cause, remedy string) {
	if i := strings.LastIndex(text, arrow); i >= 0 {
		return text[:i], text[i+len(arrow):]
	}
	return text, ""
}

const arrow = "\n  → "

// ExitStatus is 0 for no error, 2 for wrong usage or configuration, and 1 for the rest.
func ExitStatus(err error) int {
	if err == nil {
		return 0
	}
	if e, ok := errors.AsType[*Error](err); ok && e.usage {
		return 2
	}
	return 1
}
