package supervisor

import (
	"errors"
	"os"
	"testing"

	"rove/internal/base/observe"
)

// withOOMScore gives this process a score for the length of the test. Raising one needs no privilege.
func withOOMScore(t *testing.T, score int) {
	t.Helper()
	before, err := oomScore(os.Getpid())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = setOOMScore(os.Getpid(), before) })
	if err := errors.Join(setOOMScore(os.Getpid(), 0), setOOMScore(os.Getpid(), score)); err != nil {
		t.Skip("this process may not have an ordinary score:", err)
	}
}

func TestOnlyChildrenThatAreNeededShareTheOOMScore(t *testing.T) {
	withOOMScore(t, 500)
	s := shell(t)
	for optional, want := range map[bool]int{false: 500, true: 0} {
		spec := script("child", "exec sleep 600")
		spec.Optional = optional
		child := s.Start(spec)
		if err := observe.Until(t.Context(), child.Running, &child.State); err != nil {
			t.Fatal(err)
		}
		if got, err := oomScore(child.State.Get().PID); got != want {
			t.Errorf("optional %t: got %d, %v", optional, got, err)
		}
	}
	const awaitZero = `for i in $(seq 600); do [ "$(cat /proc/$$/oom_score_adj)" = 0 ] && exit; sleep 0.05; done; exit 1`
	if err := s.Job(t.Context(), "job", nil, nil, "-c", awaitZero); err != nil {
		t.Errorf("a job kept the score: %v", err)
	}
}
