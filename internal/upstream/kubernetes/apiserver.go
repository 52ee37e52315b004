package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"
	extensionsopenapi "k8s.io/apiextensions-apiserver/pkg/generated/openapi"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/authorization/union"
	generic "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/egressselector"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-base/cli"
	"k8s.io/component-base/cli/globalflag"
	"k8s.io/component-base/compatibility"
	"k8s.io/component-base/featuregate"
	"k8s.io/component-base/logs"
	logsapi "k8s.io/component-base/logs/api/v1"
	"k8s.io/klog/v2"
	aggregatoropenapi "k8s.io/kube-aggregator/pkg/generated/openapi"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"
	"k8s.io/kubernetes/cmd/kube-apiserver/app/options"
	controlplane "k8s.io/kubernetes/pkg/controlplane/apiserver"

	"rove/internal/kube/apihooks"
)

// APIServer is kube-apiserver, with the hooks that its flags cannot give it.
func APIServer() int {
	var hooks apihooks.Hooks
	var onlyLoad bool
	var unloadable error
	opts := options.NewServerRunOptions()
	// The flag cannot be given beside an authentication-config that has a word on this, and one that has none must not turn it on.
	opts.Authentication.Anonymous.Allow = false
	cmd := &cobra.Command{
		Use: "kube-apiserver", SilenceUsage: true, Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if onlyLoad {
				unloadable = loadFiles(opts)
				return nil
			}
			return serveAPI(generic.SetupSignalContext(), opts, &hooks)
		},
	}
	sets := opts.Flags()
	globalflag.AddGlobalFlags(sets.FlagSet("global"), cmd.Name(), logs.SkipLoggingConfigurationFlags())
	hooks.AddFlags(sets.FlagSet("rove"))
	sets.FlagSet("rove").BoolVar(&onlyLoad, apihooks.LoadFlag, false, "load the files of authentication, authorization and auditing, and exit")
	for _, set := range sets.FlagSets {
		cmd.Flags().AddFlagSet(set)
	}
	status := cli.Run(cmd)
	if unloadable != nil {
		fmt.Println(unloadable) // for a person, and so not as a line of the log
		return 1
	}
	return status
}

func serveAPI(ctx context.Context, opts *options.ServerRunOptions, hooks *apihooks.Hooks) (err error) {
	if opts.SecureServing.Listener, err = hooks.Listen(&net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: opts.SecureServing.BindPort}); err != nil {
		return err
	}
	if err := hooks.MountHosts(); err != nil {
		klog.ErrorS(err, "Only the nodes that the host can resolve can be proxied to")
	}
	config, err := configureAPI(ctx, opts)
	if err != nil {
		return err
	}
	barred, err := hooks.Barred(ctx)
	if err != nil {
		return err
	}
	for _, server := range []*generic.Config{config.KubeAPIs.ControlPlane.Generic, &config.ApiExtensions.GenericConfig.Config, &config.Aggregator.GenericConfig.Config} {
		if server.Authorization.Authorizer, err = denyFirst(barred, server.Authorization.Authorizer); err != nil {
			return err
		}
	}
	builtIn := config.KubeAPIs.ControlPlane.Generic
	builtIn.AdmissionControl = admission.NewChainHandler(builtIn.AdmissionControl, nodeChecks{})
	builtIn.SkipOpenAPIInstallation = true
	narrowDefinitions(&config.ApiExtensions.GenericConfig.Config, extensionsopenapi.GetOpenAPIDefinitions)
	narrowDefinitions(&config.Aggregator.GenericConfig.Config, aggregatoropenapi.GetOpenAPIDefinitions)
	writeLessWhileIdle(config)
	abortBrokenLogs(config)
	refuseRevoked(config, hooks)
	completed, err := config.Complete()
	if err != nil {
		return err
	}
	chain, err := app.CreateServerChain(completed)
	if err != nil {
		return err
	}
	serveOpenAPIOnDemand(chain.GenericAPIServer.NextDelegate().(*generic.GenericAPIServer), builtIn)
	prepared, err := chain.PrepareRun()
	if err != nil {
		return err
	}
	return prepared.Run(ctx)
}

func configureAPI(ctx context.Context, opts *options.ServerRunOptions) (*app.Config, error) {
	globals := opts.GenericServerRunOptions.ComponentGlobalsRegistry
	if err := globals.Set(); err != nil {
		return nil, err
	}
	gates := globals.FeatureGateFor(compatibility.DefaultKubeComponent)
	if err := logsapi.ValidateAndApply(opts.Logs, gates); err != nil {
		return nil, err
	}
	rest.SetDefaultWarningHandler(rest.NoWarnings{})
	completed, err := opts.Complete(ctx)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(completed.Validate()...); err != nil {
		return nil, err
	}
	gates.(featuregate.MutableFeatureGate).AddMetrics()
	globals.AddMetrics()
	if completed.InformerName, err = cache.NewInformerName("kube-apiserver"); err != nil {
		return nil, err
	}
	return app.NewConfig(completed)
}

// writeLessWhileIdle slows two leases that upstream renews every ten seconds, and that are two of an idle server's three writes.
func writeLessWhileIdle(config *app.Config) {
	controlplane.IdentityLeaseRenewIntervalPeriod = 5 * time.Minute // it lasts for an hour
	if extra := &config.KubeAPIs.ControlPlane.Extra; extra.PeerProxy == nil {
		extra.PeerEndpointReconcileInterval = time.Hour // only that proxy reads it
	}
}

func abortBrokenLogs(config *app.Config) {
	kubelets := &config.KubeAPIs.KubeletClientConfig
	lookup := kubelets.Lookup
	kubelets.Lookup = func(network egressselector.NetworkContext) (dial utilnet.DialFunc, err error) {
		if lookup != nil {
			dial, err = lookup(network)
		}
		if dial == nil {
			dial = (&net.Dialer{}).DialContext
		}
		return apihooks.Watched(dial), err
	}
	outermost := config.Aggregator.GenericConfig
	chain := outermost.BuildHandlerChainFunc
	outermost.BuildHandlerChainFunc = func(api http.Handler, c *generic.Config) http.Handler {
		return chain(apihooks.AbortBrokenLogs(api), c)
	}
}

func refuseRevoked(config *app.Config, hooks *apihooks.Hooks) {
	outermost := config.Aggregator.GenericConfig
	chain := outermost.BuildHandlerChainFunc
	outermost.BuildHandlerChainFunc = func(api http.Handler, c *generic.Config) http.Handler {
		return hooks.RefuseRevoked(chain(api, c))
	}
}

// denyFirst also answers kubelets, which check certificates themselves and then ask what the user may do.
func denyFirst(barred func(user string, groups []string) error, others authorizer.Authorizer) (authorizer.Authorizer, error) {
	deny := authorizer.AuthorizerFunc(func(_ context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
		if user := a.GetUser(); user != nil {
			if why := barred(user.GetName(), user.GetGroups()); why != nil {
				return authorizer.DecisionDeny, why.Error(), nil //nolint:nilerr // a denial is an answer
			}
		}
		return authorizer.DecisionNoOpinion, "", nil
	})
	return union.New(
		union.NamedAuthorizer{AuthorizerName: "removed-nodes", Authorizer: deny},
		union.NamedAuthorizer{AuthorizerName: "configured", Authorizer: others},
	)
}
