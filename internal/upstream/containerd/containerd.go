// Package containerd runs containerd's own programs.
package containerd

import (
	"context"
	"fmt"
	"os"

	_ "github.com/containerd/containerd/v2/cmd/containerd/builtins" // its plugins
	"github.com/containerd/containerd/v2/cmd/containerd/command"
	"github.com/containerd/containerd/v2/cmd/ctr/app"
)

// Daemon is containerd.
func Daemon() int { return report(command.App().Run(context.Background(), os.Args)) }

// Ctr is ctr.
func Ctr() int { return report(app.New().Run(context.Background(), os.Args)) }

func report(err error) int {
	if err == nil {
		return 0
	}
	fmt.Fprintf(os.Stderr, "%s: %v\n", os.Args[0], err)
	return 1
}
