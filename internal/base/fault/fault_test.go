package fault

import (
	"errors"
	"fmt"
	"io/fs"
	"testing"
)

func TestExitStatus(t *testing.T) {
	usage := Usagef("wrong")
	for i, row := range []struct {
		err  error
		want int
	}{
		{nil, 0}, {fs.ErrClosed, 1}, {Errorf("failed"), 1}, {usage, 2}, {usage.Remedy("mend it"), 2},
		{fmt.Errorf("reading: %w", usage), 2}, {errors.Join(fs.ErrClosed, usage), 2},
	} {
		if got := ExitStatus(row.err); got != row.want {
			t.Errorf("row %d: got %d, want %d", i, got, row.want)
		}
	}
}

func TestRemedy(t *testing.T) {
	plain := Errorf("cannot read: %w", fs.ErrNotExist)
	helpful := plain.Remedy("make %s", "it")
	if !errors.Is(helpful, fs.ErrNotExist) {
		t.Error("the cause is lost")
	}
	for err, want := range map[error][2]string{
		plain:                                    {"cannot read: file does not exist", ""},
		helpful:                                  {"cannot read: file does not exist", "make it"},
		Errorf("%w", helpful).Remedy("or go on"): {"cannot read: file does not exist\n  → make it", "or go on"},
	} {
		if cause, remedy := Split(err.Error()); [2]string{cause, remedy} != want {
			t.Errorf("got %q and %q, want %q", cause, remedy, want)
		}
	}
}
