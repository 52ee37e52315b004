package supervisor

import (
	"fmt"
	"strings"
	"testing"
)

func TestTailQuotesWhatExplainsAnExit(t *testing.T) {
	for output, want := range map[string]string{
		"":                                    "",
		"1\n2\n3\n\n4\n5\n6\n":                "; log ends: 2 3 4 5 6",
		"bad flag\nUsage:\n  etcd\n":          "; log ends: bad flag",
		strings.Repeat("x", 20000) + "\nlast": "; log ends: " + strings.Repeat("x", 300) + " last",
	} {
		var end tail
		fmt.Fprint(&end, output)
		if got := strings.ReplaceAll(end.quote("log"), "\n    |", ""); got != want || len(end.text) > tailBytes {
			t.Errorf("%.30q: got %q from %d bytes", output, got, len(end.text))
		}
	}
}
