package kubernetes

import (
	"context"
	"errors"
	"net"
	"strings"

	"github.com/spf13/cobra"
	generic "k8s.io/apiserver/pkg/server"
	"k8s.io/component-base/cli"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/util"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"sigs.k8s.io/metrics-server/cmd/metrics-server/app/options"

	"rove/internal/kube/apihooks"
	"rove/internal/mesh/wire"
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
			v2, v3 := config.Apiserver.OpenAPIConfig, config.Apiserver.OpenAPIV3Config
			v2.GetDefinitions, v3.GetDefinitions = renamed(v2.GetDefinitions), renamed(v3.GetDefinitions)
			v3.Definitions = v3.GetDefinitions(func(name string) spec.Ref { return spec.MustCreateRef("#/components/schemas/" + name) })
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

// renamed gives OpenAPI definitions the names that this Kubernetes looks them up by. metrics-server's were
// generated when those were Go's import paths.
func renamed(get common.GetOpenAPIDefinitions) common.GetOpenAPIDefinitions {
	rename := func(name string) string {
		if strings.Contains(name, "/") {
			return util.ToRESTFriendlyName(name)
		}
		return name
	}
	return func(ref common.ReferenceCallback) map[string]common.OpenAPIDefinition {
		definitions := map[string]common.OpenAPIDefinition{}
		for name, definition := range get(func(name string) spec.Ref { return ref(rename(name)) }) {
			for i, dependency := range definition.Dependencies {
				definition.Dependencies[i] = rename(dependency)
			}
			definitions[rename(name)] = definition
		}
		return definitions
	}
}
