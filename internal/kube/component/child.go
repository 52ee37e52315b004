package component

import (
	"context"
	"os"

	"rove/internal/base/observe"
	"rove/internal/host/supervisor"
)

// Child describes a program for the supervisor. Before each start, needs must succeed, if it is given.
func (n Node) Child(program string, args []string, needs func(context.Context) error) supervisor.Spec {
	env := Environ(program, n.DataDir, os.Environ())
	for _, v := range n.ExtraEnv {
		if v.Program == program {
			env = append(env, v.Name+"="+v.Value)
		}
	}
	return supervisor.Spec{
		Name:   program,
		Remedy: Remedy(program, n.DataDir),
		Env:    env,
		Prepare: func(ctx context.Context) ([]string, error) {
			if needs == nil {
				return args, nil
			}
			return args, observe.Poll(ctx, needs)
		},
	}
}
