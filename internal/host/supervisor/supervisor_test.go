package supervisor

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"rove/internal/base/health"
	"rove/internal/base/observe"
)

func shell(t *testing.T) *Supervisor {
	t.Helper()
	s := &Supervisor{Executable: func(string) (string, error) { return "/bin/sh", nil }, LogDir: t.TempDir(), Conditions: &health.Conditions{}, Log: slog.New(slog.DiscardHandler)}
	t.Cleanup(s.Stop)
	return s
}

func script(name, text string, args ...string) Spec {
	return Spec{Name: name, Prepare: func(context.Context) ([]string, error) { return append([]string{"-c", text}, args...), nil }}
}

func TestFailureIsShownAndRetried(t *testing.T) {
	s := shell(t)
	child := s.Start(script("faulty", "echo my last words; exit 3"))
	if err := observe.Until(t.Context(), func() bool { return child.State.Get().Starts >= 3 }, &child.State); err != nil {
		t.Fatal(err)
	}
	if c := s.Conditions.List(); len(c) != 1 || !strings.Contains(c[0].Message, "exit status 3") || !strings.Contains(c[0].Message, "| my last words") {
		t.Fatalf("got %+v", c)
	}
}

func TestStopsInReverseOrder(t *testing.T) {
	s, path := shell(t), filepath.Join(t.TempDir(), "order")
	for _, name := range []string{"a", "b", "c"} {
		s.Start(script(name, `trap 'printf $0 >>"$1"; exit' TERM; : >"$1.$0"; while :; do sleep 0.02; done`, name, path))
		if err := observe.Poll(t.Context(), func(context.Context) error { _, err := os.Stat(path + "." + name); return err }); err != nil {
			t.Fatal(err)
		}
	}
	s.Stop()
	if order, _ := os.ReadFile(path); string(order) != "cba" {
		t.Fatalf("got %q", order)
	}
}

func TestOnlyAChildThatStaysUpIsSteady(t *testing.T) {
	s := shell(t)
	faulty, sound := s.Start(script("faulty", "sleep 0.2; exit 1")), s.Start(script("sound", "exec sleep 600"))
	if err := observe.Poll(t.Context(), func(context.Context) error {
		if faulty.Steady() {
			t.Error("a child that keeps failing is steady")
		}
		if !sound.Steady() {
			return os.ErrNotExist
		}
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	if sound.Stop(); sound.Steady() {
		t.Error("a stopped child is steady")
	}
}
