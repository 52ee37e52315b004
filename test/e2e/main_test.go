// Package e2e drives the built binary in the lab. Run it with "make lab", or "make lab RUN=Pattern".
package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"rove/test/lab"
	"rove/test/stage"
)

func TestMain(m *testing.M) {
	lab.Main()
	klog.SetLogger(logr.Discard()) // clients log each request that an outage cuts short
	if err := lab.Usable(); err != nil {
		fmt.Println("This machine cannot host the lab, so the lab's tests did not run:", err)
		if os.Getenv("CI") != "" {
			os.Exit(1)
		}
		return
	}
	m.Run()
}

// step runs a subtest of the lab's test. Later steps build on it, so a failure ends the whole test.
func step(l *lab.Lab, name string, run func(t *testing.T)) {
	parent := l.T.(*testing.T)
	parent.Helper()
	passed := parent.Run(name, func(t *testing.T) {
		l.Step(t, func() { run(t) })
	})
	if !passed {
		parent.FailNow()
	}
}

// has fails unless text holds each of the parts.
func has(t lab.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("want %q in:\n%s", part, text)
		}
	}
}

// refused fails unless err is one that says each of the parts.
func refused(t lab.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("want an error with %q, got none", parts)
	}
	has(t, err.Error(), parts...)
}

func same[T comparable](t lab.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// says returns a function for Eventually that wants this text, and any more that is given, in one answer of ask's.
func says(want string, ask func() (string, error), more ...string) func() error {
	return func() error {
		got, err := ask()
		if err != nil {
			return err
		}
		for _, part := range append([]string{want}, more...) {
			if !strings.Contains(got, part) {
				return fmt.Errorf("want %q in %q", part, got)
			}
		}
		return nil
	}
}

// outputOf returns a question for says: what a command prints, if it succeeds.
func outputOf(n *stage.Node, command ...string) func() (string, error) {
	return func() (string, error) { return n.Try(command...) }
}

// errorOf drops a result.
func errorOf[T any](_ T, err error) error { return err }
