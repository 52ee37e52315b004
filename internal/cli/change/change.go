// Package change holds the commands that change the whole cluster: upgrades, images and roles. They only start the work and
// follow it, so it goes on if they are ended.
package change

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"rove/internal/base/observe"
	"rove/internal/cli/command"
	"rove/internal/mesh/wire"
)

// Target declares the flags that say which cluster a command means, and returns what leads to one of its servers.
type Target func(*cobra.Command) wire.Opener

// Commands returns them all.
func Commands(target Target) []*cobra.Command {
	return []*cobra.Command{
		upgradeCommand(target),
		command.Group("image", "Put images on every node, with no registry", importCommand(target), listCommand(target), deleteCommand(target)),
		command.Group("node", "Manage the cluster's nodes", promoteCommand(target)),
	}
}

const (
	// lookEvery is the pause between two looks at work that is going on.
	lookEvery = time.Second
	// outage is how long the server may be silent meanwhile. It may be the one that restarts.
	outage = 10 * time.Minute
)

// follow asks until done likes an answer, and returns that.
func follow[T any](ctx context.Context, p *progress, ask func(context.Context) (T, error), done func(T) bool) (answer T, _ error) {
	for heard := time.Now(); ; {
		limit, cancel := context.WithTimeout(ctx, 2*time.Minute)
		next, err := ask(limit)
		cancel()
		switch {
		case ctx.Err() != nil:
		case err == nil:
			heard = time.Now()
			answer = next
			if done(answer) {
				return answer, nil
			}
		case time.Since(heard) > outage:
			return answer, fmt.Errorf("the server no longer answers, and the work goes on without this command: %w", err)
		case time.Since(heard) > 5*lookEvery:
			p.state("server", "Waiting for the server to answer again")
		}
		if !observe.Sleep(ctx, lookEvery) {
			return answer, errors.New("interrupted; the work goes on without this command")
		}
	}
}
