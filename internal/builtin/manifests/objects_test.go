package manifests

import (
	"fmt"
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	const one = "{apiVersion: v1, kind: Secret, metadata: {name: a}}"
	for text, want := range map[string]string{
		"": "0 <nil>",
		"# nothing\n---\n---\n" + one + "\n---\n":                       "1 <nil>",
		`{"apiVersion": "v1", "kind": "Secret"}`:                        "1 <nil>",
		"apiVersion: v1\nkind: List\nitems: [" + one + ", " + one + "]": "2 <nil>",
		"---\n" + one + "\n---\npassword: hunter2":                      "0 document 2 is not an object with an apiVersion and a kind",
	} {
		if objects, err := Parse(text); fmt.Sprint(len(objects), " ", err) != want {
			t.Errorf("%q: got %d objects and %v", text, len(objects), err)
		}
	}
}

func TestOwnKeepsValuesAsText(t *testing.T) {
	const hostile = "a\"}\n---\nkind: [b"
	files, _ := own.ReadDir("own")
	for _, file := range files {
		name := strings.TrimSuffix(file.Name(), ".yaml")
		plain, filled := Own(name, nil), Own(name, map[string]string{"IMAGE": hostile, "CA": hostile, "NAME": hostile})
		if len(plain) == 0 || len(plain) != len(filled) {
			t.Errorf("%s has %d objects, and %d with values", name, len(plain), len(filled))
		}
	}
}
