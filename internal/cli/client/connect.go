package client

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	authentication "k8s.io/client-go/pkg/apis/clientauthentication/v1"

	"rove/internal/base/wellknown"
	"rove/internal/cli/command"
)

// credentialLife has a program that runs for long, such as k9s, call the plugin again, which revives a proxy that was killed.
const credentialLife = 30 * time.Second

func connectCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "connect", Short: "Find the cluster for a kubeconfig that follows; kubectl runs this by itself", Args: command.Takes(0)}
	command.AddExample(cmd, "Show which server kubectl is led to", "rove connect")
	command.AddExample(cmd, "Say where a cluster on another network has moved to", "rove connect --server 192.168.7.20")
	flags := cmd.Flags()
	file := flags.String("kubeconfig", "", "the `FILE` from rove kubeconfig --follow (default: as for kubectl)")
	context := flags.String("context", "", "the `NAME` of the kubeconfig's context")
	hints := flags.StringSlice("server", nil, "a further `ADDRESS` or name to look at, which is remembered")
	asJSON := command.OutputFlag(cmd)
	isPlugin := flags.Bool("credential", false, "be kubectl's credential plugin")
	listen := flags.String("serve", "", "be the proxy, at this address")
	flags.Lookup("credential").Hidden, flags.Lookup("serve").Hidden = true, true
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		switch {
		case *isPlugin:
			return printCredential(cmd)
		case *listen != "":
			return serveProxy(cmd.Context(), *listen)
		}
		f, err := followingIn(*file, *context)
		if err != nil {
			return err
		}
		for _, hint := range *hints {
			f.targets = slices.Insert(f.targets, 0, withPort(hint))
		}
		route, err := f.connect(cmd.Context())
		switch {
		case err != nil:
			return err
		case bool(*asJSON):
			return command.PrintJSON(cmd, route)
		}
		_, err = fmt.Fprintf(command.Plain(cmd.OutOrStdout()), "%s leads to the server %s, at %s.\n", f.listen, route.Server, route.Address)
		return err
	}
	return cmd
}

// withPort makes host:port of a URL, an address or a name.
func withPort(server string) string {
	server = strings.TrimSuffix(strings.TrimPrefix(server, "https://"), "/")
	if _, _, err := net.SplitHostPort(server); err == nil {
		return server
	}
	return net.JoinHostPort(strings.Trim(server, "[]"), strconv.Itoa(wellknown.DefaultAPIPort))
}

// printCredential hands kubectl its certificate, once the proxy has a server.
func printCredential(cmd *cobra.Command) error {
	var call authentication.ExecCredential
	if err := json.Unmarshal([]byte(os.Getenv("KUBERNETES_EXEC_INFO")), &call); err != nil || call.Spec.Cluster == nil {
		return command.Usage(cmd, errors.New("--credential is for kubectl to give, with provideClusterInfo"))
	}
	certificate, certificateErr := base64.StdEncoding.DecodeString(os.Getenv(certificateVariable))
	key, keyErr := base64.StdEncoding.DecodeString(os.Getenv(keyVariable))
	f, err := newFollowing(call.Spec.Cluster.Server, call.Spec.Cluster.CertificateAuthorityData, os.Getenv(targetsVariable))
	if certificateErr != nil || keyErr != nil {
		return errNotFollowing
	}
	// With kubectl --server there is no proxy to start, and the certificate is all that is wanted.
	if err == nil && f.listen.Port() != wellknown.DefaultAPIPort {
		if _, err := f.connect(cmd.Context()); err != nil {
			return err
		}
	}
	return command.PrintJSON(cmd, authentication.ExecCredential{
		TypeMeta: meta.TypeMeta{APIVersion: pluginAPI, Kind: "ExecCredential"},
		Status: &authentication.ExecCredentialStatus{
			ClientCertificateData: string(certificate), ClientKeyData: string(key), ExpirationTimestamp: new(meta.NewTime(time.Now().Add(credentialLife))),
		},
	})
}
