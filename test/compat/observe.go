package compat

import (
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
)

// Runner runs a command line against one build of rove, and returns its standard output.
// The line's first words may be NAME=VALUE.
type Runner func(words ...string) (string, error)

// Call runs a line, and notes its exit status and the shape of its output.
func (run Runner) Call(line string) Call {
	output, err := run(strings.Fields(line)...)
	facts := outputFacts(output)
	slices.Sort(facts)
	return Call{Line: line, Facts: append([]string{exitFact(err)}, slices.Compact(facts)...), Err: err}
}

const (
	success = "exit 0"
	noExit  = "it did not start, or did not end"
)

func exitFact(err error) string {
	if err == nil {
		return success
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return fmt.Sprint("exit ", exit.ExitCode())
	}
	return noExit
}

var usageLine = regexp.MustCompile(`(?m)^Usage:\n  (rove(?: [a-z]\S*)*)`)

func outputFacts(output string) []string {
	// The help of a command that does not exist is its parent's, and is no error.
	if usage := usageLine.FindStringSubmatch(output); usage != nil {
		return []string{"help for " + usage[1]}
	}
	if given := givenSettings(output); given != nil {
		return given
	}
	var value any
	if json.Unmarshal([]byte(output), &value) != nil {
		return nil
	}
	return keyFacts("", value)
}

// givenSettings returns those settings in the output of "rove config show -o json" that are not defaults.
func givenSettings(output string) (facts []string) {
	var settings map[string]struct {
		Value any
		From  string
	}
	if json.Unmarshal([]byte(output), &settings) != nil {
		return nil
	}
	for name, s := range settings {
		if s.From != "" && s.From != "default" {
			facts = append(facts, fmt.Sprintf("setting %s is %v, from %s", name, s.Value, s.From))
		}
	}
	return facts
}

// keyFacts returns the path of each key in decoded JSON.
func keyFacts(path string, value any) (facts []string) {
	switch value := value.(type) {
	case map[string]any:
		for key, member := range value {
			facts = append(facts, "key "+path+"."+key)
			facts = append(facts, keyFacts(path+"."+key, member)...)
		}
	case []any:
		for _, item := range value {
			facts = append(facts, keyFacts(path+"[]", item)...)
		}
	}
	return facts
}
