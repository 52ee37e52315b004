package client

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"rove/internal/base/observe"
	"rove/internal/cli/command"
	"rove/internal/mesh/remote"
)

// view is a command that asks how things are, prints that, and fails unless all is well.
type view[T any] struct {
	ask    func(context.Context) (T, error)
	good   func(T) bool
	print  func(io.Writer, T) error
	asJSON bool
}

const watchEvery = 2 * time.Second

// show prints the answer once it is good or wait is over, or else keeps printing it.
func (v view[T]) show(cmd *cobra.Command, watch bool, wait time.Duration) error {
	ctx := cmd.Context()
	deadline := time.Now().Add(wait)
	answer, err := v.ask(ctx)
	for (err != nil || !v.good(answer)) && time.Now().Before(deadline) && observe.Sleep(ctx, 200*time.Millisecond) {
		answer, err = v.ask(ctx)
	}
	switch {
	case err != nil:
		return err
	case watch:
		return v.watch(cmd, answer)
	case v.asJSON:
		err = command.PrintJSON(cmd, answer)
	default:
		err = v.print(command.Plain(cmd.OutOrStdout()), answer)
	}
	if err == nil && !v.good(answer) {
		return command.ErrReported
	}
	return err
}

// watch outlasts a server that is away. It redraws a terminal, and otherwise writes each change.
func (v view[T]) watch(cmd *cobra.Command, answer T) error {
	var shown string
	var failure error
	for ctx := cmd.Context(); ctx.Err() == nil; answer, failure = v.ask(ctx) {
		var page strings.Builder
		if failure != nil {
			fmt.Fprintf(&page, " ! %v\n", failure)
		} else if err := v.print(&page, answer); err != nil {
			return err
		}
		if page.String() != shown {
			shown = page.String()
			if err := v.redraw(cmd, shown, answer, failure); err != nil {
				return err
			}
		}
		observe.Sleep(ctx, watchEvery)
	}
	return nil
}

func (v view[T]) redraw(cmd *cobra.Command, page string, answer T, failure error) error {
	const clearScreen = "\x1b[H\x1b[2J"
	out := cmd.OutOrStdout()
	switch {
	case v.asJSON && failure != nil:
		command.Warn(cmd, []string{failure.Error()})
		return nil
	case v.asJSON:
		return command.PrintJSON(cmd, answer)
	case command.IsTerminal(out):
		fmt.Fprint(out, clearScreen)
	}
	_, err := fmt.Fprintf(command.Plain(out), "Since %s:\n%s\n", time.Now().Format(time.Stamp), page)
	return err
}

func printSilence(out io.Writer, s remote.Silence) {
	fmt.Fprintf(out, " ! %s did not answer: %s\n", s.Node, s.Error)
}

func warnOfSilences(cmd *cobra.Command, silences []remote.Silence) {
	for _, s := range silences {
		command.Warn(cmd, []string{s.Node + " did not answer: " + s.Error})
	}
}

// someNames lists names, or the first few of many.
func someNames(names []string) string {
	const few = 5
	if len(names) <= few+1 {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
}

func count(n int, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}
