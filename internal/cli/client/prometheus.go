package client

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"rove/internal/base/fault"
	"rove/internal/cli/command"
	"rove/internal/cluster"
	"rove/internal/mesh/report"
)

var (
	//go:embed prometheus/prometheus.yml
	scrapeConfig string
	//go:embed prometheus/rove-rules.yml
	alertRules string
)

// prometheusSetup is what "rove prometheus -o json" prints.
type prometheusSetup struct {
	report.Grant
	Server  string   `json:"server"`
	Written []string `json:"written"`
	// Kept were there already.
	Kept []string `json:"kept"`
}

func prometheusCommand(local Local) *cobra.Command {
	cmd := &cobra.Command{Use: "prometheus FOLDER", Short: "Write a scrape configuration, alert rules and a certificate for Prometheus", Args: command.Takes(1)}
	command.AddExample(cmd, "For a Prometheus on another machine", "rove prometheus monitoring --server api.example")
	command.AddExample(cmd, "For one in a pod", "rove prometheus monitoring --server kubernetes.default.svc:443")
	server := Target(cmd, local)
	request := report.GrantRequest{Role: cluster.MonitoringRole}
	cmd.Flags().StringVar(&request.Name, "name", "prometheus", "the `NAME` of its grant")
	complete := grantFlags(cmd, &request)
	asJSON := command.OutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := errors.Join(complete(), os.MkdirAll(args[0], 0o755)); err != nil {
			return err
		}
		granted, err := report.GrantAccess.Call(cmd.Context(), server, request)
		if err != nil {
			return err
		}
		setup, err := writePrometheusFiles(args[0], granted)
		if err != nil {
			return fault.Errorf("%w", err).Remedy("mend that, run rove access revoke %s, and try again", granted.Name)
		}
		if !granted.Lasts {
			command.Warn(cmd, []string{granted.Server + " is where this server is now; give --server a floating address, or a name that survives moves and the loss of a server"})
		}
		if *asJSON {
			return command.PrintJSON(cmd, setup)
		}
		for _, path := range setup.Written {
			fmt.Fprintln(cmd.OutOrStdout(), "Wrote", path)
		}
		for _, path := range setup.Kept {
			fmt.Fprintln(cmd.OutOrStdout(), "Left alone, since it was there:", path)
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "The grant %s lasts until %s. Let Prometheus's user read the files, and give it --config.file=%s\n",
			granted.Name, granted.Expires.Local().Format(time.RFC3339), filepath.Join(args[0], "prometheus.yml"))
		return err
	}
	return cmd
}

// writePrometheusFiles replaces the certificates, which a renewal is for, and nothing that a person may have edited.
func writePrometheusFiles(folder string, granted report.NewGrant) (prometheusSetup, error) {
	setup := prometheusSetup{Grant: granted.Grant, Server: granted.Server, Kept: []string{}}
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(granted.Kubeconfig))
	if err != nil {
		return setup, err
	}
	for _, file := range []struct {
		name    string
		text    []byte
		mode    fs.FileMode
		renewed bool
	}{
		{"rove-client.pem", slices.Concat(config.CertData, config.KeyData), 0o600, true},
		{"rove-ca.crt", config.CAData, 0o644, true},
		{"rove-rules.yml", []byte(alertRules), 0o644, false},
		{"prometheus.yml", []byte(strings.Replace(scrapeConfig, `"https://SERVER/targets"`, strconv.Quote("https://"+granted.Server+"/targets"), 1)), 0o644, false},
	} {
		path := filepath.Join(folder, file.name)
		if _, err := os.Lstat(path); err == nil && !file.renewed {
			setup.Kept = append(setup.Kept, path)
			continue
		}
		// In place, so that the owner stays whom it was given to.
		if err := os.WriteFile(path, file.text, file.mode); err != nil {
			return setup, err
		}
		setup.Written = append(setup.Written, path)
	}
	return setup, nil
}
