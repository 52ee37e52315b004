package config

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestInstallScriptKnowsTheTable(t *testing.T) {
	script, err := os.ReadFile("../../packaging/install.sh")
	if err != nil {
		t.Fatal(err)
	}
	want := map[string][]string{"understood": {"K3S_CONFIG_FILE"}}
	for _, name := range Names() {
		if name.Setting.Shape == Hidden && !name.IsPath {
			want["secrets"] = append(want["secrets"], name.Text)
		}
		if variable := name.k3sVariable(); variable != "" {
			want["understood"] = append(want["understood"], variable)
		}
	}
	for list, words := range want {
		got := strings.Fields(string(regexp.MustCompile(list + `='([^']*)'`).FindSubmatch(script)[1]))
		slices.Sort(got)
		slices.Sort(words)
		if !slices.Equal(got, words) {
			t.Errorf("install.sh has %s=%v, want %v", list, got, words)
		}
	}
}
