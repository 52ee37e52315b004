package hostcmd

import (
	"fmt"
	"testing"
)

func TestArgumentsStayText(t *testing.T) {
	if got, err := Run(t.Context(), "echo", "$HOME; *"); got != "$HOME; *\n" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestFailureQuotesTheOutput(t *testing.T) {
	if got, err := Feed(t.Context(), "the input\n", "sh", "-c", "cat >&2; exit 3"); got != "" || fmt.Sprint(err) != "sh: exit status 3: the input" {
		t.Errorf("got %q, %v", got, err)
	}
}
