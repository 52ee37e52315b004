package helm

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"os"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/cli"
	"helm.sh/helm/v4/pkg/registry"

	"rove/internal/builtin/helmchart"
)

// fetch downloads a chart from a repository or a registry, and returns its path.
func fetch(s helmchart.Source, settings *cli.EnvSettings) (string, error) {
	const caFile, credentialsFile = ".ca.pem", ".docker.json"
	if err := errors.Join(os.WriteFile(caFile, []byte(s.CA), 0o600), os.WriteFile(credentialsFile, []byte(cmp.Or(s.DockerConfig, "{}")), 0o600)); err != nil {
		return "", err
	}
	finder := action.NewInstall(action.NewConfiguration())
	finder.ChartPathOptions = action.ChartPathOptions{
		RepoURL: s.Repo, Version: s.Version, Username: s.Username, Password: s.Password,
		PlainHTTP: s.PlainHTTP, InsecureSkipTLSVerify: s.SkipVerify, PassCredentialsAll: s.PassCredentials,
	}
	trust := &tls.Config{InsecureSkipVerify: s.SkipVerify}
	if s.CA != "" {
		finder.CaFile, trust.RootCAs = caFile, x509.NewCertPool()
		trust.RootCAs.AppendCertsFromPEM([]byte(s.CA))
	}
	options := []registry.ClientOption{
		registry.ClientOptCredentialsFile(credentialsFile), registry.ClientOptBasicAuth(s.Username, s.Password), registry.ClientOptWriter(os.Stderr),
		registry.ClientOptHTTPClient(&http.Client{Transport: &http.Transport{TLSClientConfig: trust, Proxy: http.ProxyFromEnvironment}}),
	}
	if s.PlainHTTP {
		options = append(options, registry.ClientOptPlainHTTP())
	}
	client, err := registry.NewClient(options...)
	if err != nil {
		return "", err
	}
	finder.SetRegistryClient(client)
	return finder.LocateChart(s.Chart, settings)
}
