package kubernetes

import (
	"context"
	"errors"
	"net"

	"github.com/spf13/cobra"
	generic "k8s.io/apiserver/pkg/server"
	"k8s.io/component-base/cli"
	"sigs.k8s.io/metrics-server/cmd/metrics-server/app/options"

	"rove/internal/apihooks"
	"rove/internal/wire"
)

// MetricsServer is metrics-server. It reaches kubelets as the API server does, which its flags cannot arrange.
func MetricsServer() int {
	opts := options.NewOptions()
	var egress string
	cmd := &cobra.Command{
		Use: "metrics-server", SilenceUsage: true, Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if err := errors.Join(opts.Validate()...); err != nil {
				return err
			}
			config, err := opts.ServerConfig()
			if err != nil {
				return err
			}
			config.Kubelet.Client.Dial = func(ctx context.Context, _, target string) (net.Conn, error) {
				return apihooks.DialThrough(ctx, wire.Socket(egress), target)
			}
			server, err := config.Complete()
			if err != nil {
				return err
			}
			return server.RunUntil(generic.SetupSignalHandler())
		},
	}
	for _, set := range opts.Flags().FlagSets {
		cmd.Flags().AddFlagSet(set)
	}
	cmd.Flags().StringVar(&egress, apihooks.EgressFlag, "", "where rove takes requests for connections")
	return cli.Run(cmd)
}
