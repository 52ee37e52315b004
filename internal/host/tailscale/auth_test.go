package tailscale

import (
	"fmt"
	"strings"
	"testing"
)

func TestParseAuth(t *testing.T) {
	for text, want := range map[string]string{
		"name=tailscale":                      "||[]",
		" Name=Tailscale, joinKey=hunter2==,": "hunter2==||[]",
		"joinKey=hunter2,name=tailscale,controlServerURL=https://h:8/a?b=c,extraArgs=--ssh --advertise-tags=tag:a,tag:b": "hunter2|https://h:8/a?b=c|[--ssh --advertise-tags=tag:a,tag:b]",

		"hunter2":                 "none of name",
		"name=tailscale,hunter2=": "none of name",
		"name=hunter2":            "node-iface",
		"name=tailscale,joinKey=a,joinKey=hunter2":       "twice",
		"name=tailscale,joinKey=hunter2\nx":              "line break",
		"name=tailscale,controlServerURL=hunter2":        "not an http",
		"name=tailscale,extraArgs=--ssh,joinKey=hunter2": "come last",
		"name=tailscale,extraArgs=--authkey hunter2":     "give it as joinKey",
	} {
		a, err := ParseAuth(text)
		if got := fmt.Sprintf("%s|%s|%v", a.JoinKey, a.ControlURL, a.ExtraArgs); err == nil && got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		} else if err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("%q: got %v, want %s and no key", text, err, want)
		}
	}
}
