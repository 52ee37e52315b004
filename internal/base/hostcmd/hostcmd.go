// Package hostcmd runs the host's commands. No shell is involved, so arguments stay text.
package hostcmd

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"strings"
)

// Run returns a command's output. On a failure that is part of the error.
func Run(ctx context.Context, program string, args ...string) (string, error) {
	return Feed(ctx, "", program, args...)
}

// Feed is Run with input.
func Feed(ctx context.Context, input, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdin = strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", program, err, bytes.TrimSpace(output))
	}
	return string(output), nil
}
