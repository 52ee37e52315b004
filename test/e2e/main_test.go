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

// has fails unless text holds each of the parts.
func has(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("want %q in:\n%s", part, text)
		}
	}
}

// refused fails unless err is one that says each of the parts.
func refused(t testing.TB, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("want an error with %q, got none", parts)
	}
	has(t, err.Error(), parts...)
}

func same[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// says returns a function for Eventually that wants this text in what ask returns.
func says(want string, ask func() (string, error)) func() error {
	return func() error {
		got, err := ask()
		if err == nil && !strings.Contains(got, want) {
			return fmt.Errorf("want %q in %q", want, got)
		}
		return err
	}
}

// errorOf drops a result.
func errorOf[T any](_ T, err error) error { return err }
