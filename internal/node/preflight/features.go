package preflight

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"rove/internal/base/fault"
	"rove/internal/base/programs"
	"rove/internal/config"
)

// checkGates asks the scheduler, which sets its gates before it prints its version. The kubelet and kube-proxy set
// theirs only as they start, and all have the same ones.
func (p parser) checkGates(ctx context.Context, gates []string, given []config.Arg) error {
	if len(gates) == 0 {
		return nil
	}
	// The emulated version decides which gates are locked.
	args := slices.DeleteFunc(slices.Clone(given), func(arg config.Arg) bool { return arg.Name != "emulated-version" })
	args = append(args, config.Arg{Name: "feature-gates", Value: strings.Join(gates, ",")})
	scheduler := parser{p.executable, programs.Scheduler, p.config}
	output, err := scheduler.run(ctx, args, "--version")
	if err == nil {
		return nil
	}
	cause := errorLine.FindSubmatch(output)
	if cause == nil {
		return fmt.Errorf("the feature gates of %s could not be tried: %w", p.program, err)
	}
	return fault.Usagef("the feature gates of %s: %s", p.program, cause[1]).Remedy("correct the name, or leave out a gate that an earlier version had")
}

// errorLine is how a component logs what has stopped it.
var errorLine = regexp.MustCompile(`"command failed" err="(.+)"`)

// checkPlugins looks for admission plugins' names in the API server's help, which lists them all.
func (p parser) checkPlugins(ctx context.Context, args []config.Arg) error {
	var names []string
	for _, arg := range args {
		if arg.Name == "enable-admission-plugins" || arg.Name == "disable-admission-plugins" {
			names = append(names, strings.FieldsFunc(arg.Value, isSeparator)...)
		}
	}
	if len(names) == 0 || p.program != programs.APIServer {
		return nil
	}
	help, err := p.parse(ctx)
	if err != nil {
		return fmt.Errorf("the admission plugins could not be listed: %w", err)
	}
	words := strings.FieldsFunc(string(help), isSeparator)
	var faults []error
	for _, name := range names {
		if !slices.Contains(words, name) {
			faults = append(faults, fault.Usagef("%s-arg: %[1]s has no admission plugin %s", p.program, name).
				Remedy("correct the name, or leave out a plugin that an earlier version had"))
		}
	}
	return errors.Join(faults...)
}

func isSeparator(r rune) bool { return strings.ContainsRune(",.() \t\n", r) }
