package cli

import (
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"rove/internal/cluster"
	"rove/internal/config"
)

// allCommands returns a command and all below it.
func allCommands(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, member := range cmd.Commands() {
		all = append(all, allCommands(member)...)
	}
	return all
}

func helpPage(t *testing.T, path string) string {
	t.Helper()
	var page strings.Builder
	root := newRoot()
	root.SetOut(&page)
	root.SetArgs(append([]string{"help"}, strings.Fields(path)[1:]...))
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
	for _, cmd := range allCommands(newRoot()) {
		if page := helpPage(t, cmd.CommandPath()); !strings.Contains(page, "\nExamples:\n") {
			t.Errorf("%s has no example: add one in examples.go", cmd.CommandPath())
		}
	}
}

func TestExamplesParse(t *testing.T) {
	for page, all := range examples {
		for _, e := range all {
			path, err := parse(e.line)
			if err != nil {
				t.Errorf("%s: %v", e.line, err)
			} else if page != "rove" && path != page {
				t.Errorf("%s is on the page of %s, but runs %s", e.line, page, path)
			}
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
		sections := strings.Split(helpPage(t, "rove "+string(role)), "\n\n")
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
