package status

import (
	"context"
	"os"
	"strings"
	"time"

	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/config"
	"rove/internal/node/console"
	"rove/internal/node/daemon"
)

// Narrate keeps the console and systemd up to date until ctx ends, and says what to type once the node is ready.
func (r *Reporter) Narrate(ctx context.Context, out *console.Console) {
	began := time.Now()
	for {
		conditions := r.assess(ctx)
		if ctx.Err() != nil {
			return
		}
		out.Show(time.Now(), conditions)
		if health.Ready(conditions) {
			break
		}
		first, _, _ := strings.Cut(append(health.Causes(conditions), conditions...)[0].Message, "\n")
		daemon.Notify("STATUS=" + first)
		observe.Sleep(ctx, min(200*time.Millisecond+time.Since(began)/100, 2*time.Second))
	}
	out.Done("Ready, after %.1f s", time.Since(began).Seconds())
	out.Say("\nNext:\n  %s", strings.Join(nextCommands(r.Config, invocation()), "\n  "))
	daemon.Notify("STATUS=Started; rove status shows how it is")
	ShowConditions(ctx, out, r.Conditions)
}

// ShowConditions writes what is news to the console, until ctx ends.
func ShowConditions(ctx context.Context, out *console.Console, conditions *health.Conditions) {
	observe.Loop{Inputs: []observe.Source{conditions}, Every: time.Second, Step: func(context.Context) error {
		out.Show(time.Now(), conditions.List())
		return nil
	}}.Run(ctx)
}

// invocation is how the person who started rove would run it again.
func invocation() string {
	if os.Getenv("SUDO_USER") != "" {
		return "sudo " + os.Args[0]
	}
	return os.Args[0]
}

func nextCommands(c config.Config, rove string) []string {
	switch {
	case !c.IsServer():
		return []string{rove + " status"}
	case c.RunsPods():
		return []string{rove + " kubectl get nodes", rove + " token create    # prints the command that joins another machine"}
	}
	return []string{rove + " kubectl --kubeconfig " + c.Kubeconfig + " get namespaces", rove + " token create --data-dir " + string(c.DataDir)}
}
