package cli

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"rove/internal/cli/command"
	"rove/internal/cluster"
	"rove/internal/config"
)

// printed runs a command line, and returns its output.
func printed(t *testing.T, line string) string {
	t.Helper()
	var page strings.Builder
	root := newRoot()
	root.SetOut(&page)
	root.SetArgs(strings.Fields(line)[1:])
	if err := root.Execute(); err != nil {
		t.Fatal(err)
	}
	return page.String()
}

// parse reads a command line as rove would, but does not run it. It returns the path of the command.
func parse(line string) (path string, err error) {
	line, _, _ = strings.Cut(line, " >")
	cmd, args, err := newRoot().Find(strings.Fields(line)[1:])
	if err != nil || isTool(cmd.Name()) { // whose flags are upstream's
		return cmd.CommandPath(), err
	}
	if err := cmd.ParseFlags(args); err != nil {
		return "", err
	}
	if cmd.HasSubCommands() && cmd.Flags().NArg() > 0 {
		return "", cmd.RunE(cmd, cmd.Flags().Args()) // which says that there is no such command
	}
	return cmd.CommandPath(), cmd.ValidateArgs(cmd.Flags().Args())
}

func TestEveryHelpPageHasAnExample(t *testing.T) {
	for _, cmd := range command.All(newRoot()) {
		if page := printed(t, cmd.CommandPath()+" --help"); !strings.Contains(page, "\nExamples:\n") {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
	}
}

func TestExamplesParse(t *testing.T) {
	for _, cmd := range command.All(newRoot()) {
		for _, line := range regexp.MustCompile(`(?m)(?:^  |\| )(rove [^|\n]*)`).FindAllStringSubmatch(cmd.Example, -1) {
			path, err := parse(line[1])
			if err != nil {
				t.Errorf("%s: %v", line[1], err)
			} else if !strings.HasPrefix(path, cmd.CommandPath()) {
				t.Errorf("%s is on the page of %s, but runs %s", line[1], cmd.CommandPath(), path)
			}
		}
	}
}

func TestWalkthroughParses(t *testing.T) {
	page, err := os.ReadFile("../../docs/walkthrough.md")
	if err != nil {
		t.Fatal(err)
	}
	lines := regexp.MustCompile(`(?m)^    \w+# (rove .*)$`).FindAllStringSubmatch(string(page), -1)
	if len(lines) == 0 {
		t.Fatal("the page has no commands")
	}
	for _, line := range lines {
		if _, err := parse(line[1]); err != nil {
			t.Errorf("%s: %v", line[1], err)
		}
	}
}

func TestVersionFlag(t *testing.T) {
	for _, line := range []string{"rove --version", "rove token --version", "rove config show --version"} {
		if got, want := printed(t, line), printed(t, "rove version"); got != want {
			t.Errorf("%s prints %q, want %q", line, got, want)
		}
	}
}

func TestBadLinesDoNotParse(t *testing.T) {
	for _, line := range []string{"rove server --no-such-flag", "rove token delete", "rove token forge", "rove status --wait soon"} {
		if _, err := parse(line); err == nil {
			t.Errorf("%s was accepted", line)
		}
	}
}

func TestSettingsAreListedUnderTheirHeadings(t *testing.T) {
	for _, role := range []cluster.Role{cluster.Server, cluster.Agent} {
		sections := strings.Split(printed(t, "rove "+string(role)+" --help"), "\n\n")
		for _, s := range config.Table {
			i := slices.IndexFunc(sections, func(section string) bool {
				return strings.HasPrefix(section, s.Group+":\n") && strings.Contains(section, " --"+s.Name+" ")
			})
			if listed, want := i >= 0, s.Class == config.Honoured && s.For(role); listed != want {
				t.Errorf("rove %s lists %s under %q: %t, want %t", role, s.Name, s.Group, listed, want)
			}
		}
	}
}
