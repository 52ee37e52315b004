// Package command is what all of rove's commands share: their frame, their errors and their output.
package command

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"rove/internal/base/fault"
)

// ErrReported is a failure that the command's own output has explained.
var ErrReported = errors.New("reported")

// Report prints why a command failed, and returns the exit status.
func Report(err error) int {
	if err != nil && !errors.Is(err, ErrReported) {
		fmt.Fprintln(Plain(os.Stderr), "rove:", err)
	}
	return fault.ExitStatus(err)
}

// Group returns a command that only holds others.
func Group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, Args: cobra.ArbitraryArgs, SuggestionsMinimumDistance: 2,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return cmd.Help()
			}
			if nearest := cmd.SuggestionsFor(args[0]); len(nearest) > 0 {
				return Usage(cmd, fmt.Errorf("there is no command %q; the nearest is %s", args[0], nearest[0]))
			}
			return Usage(cmd, fmt.Errorf("there is no command %q", args[0]))
		},
	}
	cmd.AddCommand(commands...)
	return cmd
}

// All returns a command and all below it.
func All(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, member := range cmd.Commands() {
		all = append(all, All(member)...)
	}
	return all
}

// Usage makes err a mistake in the command line.
func Usage(cmd *cobra.Command, err error) error {
	return fault.Usagef("%w", err).Remedy("see %s --help", cmd.CommandPath())
}

// Takes demands this many arguments. It does not repeat a stray one, which may be a secret.
func Takes(n int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != n {
			return Usage(cmd, fmt.Errorf("%d arguments were given besides flags, and the form is: %s", len(args), cmd.UseLine()))
		}
		return nil
	}
}

// Root returns the command rove, with these below it.
func Root(commands ...*cobra.Command) *cobra.Command {
	root := Group("rove", "Kubernetes that keeps working when the network does not stay put", Merge(append(commands, version()))...)
	addVersionFlag(root)
	root.SilenceErrors = true
	root.SilenceUsage = true
	root.SetFlagErrorFunc(Usage)
	return root
}

// Merge makes one group of those that have the same name. Of two commands with one name, the first stays.
func Merge(commands []*cobra.Command) (merged []*cobra.Command) {
	byName := map[string]*cobra.Command{}
	for _, cmd := range commands {
		if first := byName[cmd.Name()]; first != nil {
			members := Merge(slices.Concat(first.Commands(), cmd.Commands()))
			first.RemoveCommand(first.Commands()...)
			first.AddCommand(members...)
			continue
		}
		byName[cmd.Name()] = cmd
		merged = append(merged, cmd)
	}
	return merged
}

// AddExample puts a command line on the help page, under a comment that says what it does.
func AddExample(cmd *cobra.Command, does, line string) { addParagraph(cmd, "  # "+does+"\n  "+line) }

func addParagraph(cmd *cobra.Command, paragraph string) {
	cmd.Example = strings.TrimPrefix(cmd.Example+"\n\n"+paragraph, "\n\n")
}

// LendExamples gives each group that has no example the first of each member's.
func LendExamples(group *cobra.Command) {
	hasOwn := group.Example != ""
	for _, member := range group.Commands() {
		LendExamples(member)
		if first, _, _ := strings.Cut(member.Example, "\n\n"); first != "" && !hasOwn {
			addParagraph(group, first)
		}
	}
}
