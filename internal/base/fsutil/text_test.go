package fsutil

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

func TestReadText(t *testing.T) {
	const limit = 1 << 20
	path := filepath.Join(t.TempDir(), "file")
	for name, row := range map[string]struct{ raw, want, refusal string }{
		"line ends":          {raw: "a\r\nb\rc\n", want: "a\nb\nc\n"},
		"UTF-8 with a BOM":   {raw: "\xef\xbb\xbfé", want: "é"},
		"UTF-16LE":           {raw: "\xff\xfea\x00\r\x00\n\x00", want: "a\n"},
		"UTF-16BE":           {raw: "\xfe\xff\x00\xe9", want: "é"},
		"at the limit":       {raw: strings.Repeat("a", limit), want: strings.Repeat("a", limit)},
		"over the limit":     {raw: strings.Repeat("a", limit+1), refusal: "is over 1 MiB"},
		"UTF-16 with no BOM": {raw: "a\x00b\x00", refusal: "is not UTF-8"},
		"Latin-1":            {raw: "caf\xe9", refusal: "is not UTF-8"},
	} {
		must(t, Write(path, []byte(row.raw), Private))
		got, err := ReadText(path, limit)
		if got != row.want || (err == nil) != (row.refusal == "") || !strings.Contains(fmt.Sprint(err), row.refusal) {
			t.Errorf("%s: got %.20q, %v", name, got, err)
		}
	}
}
