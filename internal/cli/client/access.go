package client

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"rove/internal/base/fault"
	"rove/internal/base/wellknown"
	"rove/internal/cli/command"
	"rove/internal/cluster"
	"rove/internal/cluster/pki"
	"rove/internal/mesh/report"
	"rove/internal/mesh/wire"
)

func accessCommand(local Local) *cobra.Command {
	return command.Group("access", "Give out kubeconfigs, and take them back", grantCommand(local), grantsCommand(local), revokeCommand(local), resumeCommand(local))
}

// grantFlags declares those of every command that makes a grant. The function that it returns checks and completes r.
func grantFlags(cmd *cobra.Command, r *report.GrantRequest) (complete func() error) {
	cmd.Flags().DurationVar(&r.TTL, "ttl", pki.Year, "how long it is valid")
	server := cmd.Flags().String("server", "", "the `URL` of the API to put in it (default: a tls-san, the VPN's address, a floating one, or the present one)")
	return func() (err error) {
		if r.TTL < time.Second {
			return command.Usage(cmd, errors.New("--ttl has to be a second or more"))
		}
		if *server != "" {
			if r.Server, err = serverTarget(*server); err != nil {
				return command.Usage(cmd, err)
			}
		}
		return cluster.CheckUserName(r.Name)
	}
}

// serverTarget returns the host:port of a URL, or of a host.
func serverTarget(text string) (string, error) {
	if addr, err := netip.ParseAddr(text); err == nil && addr.Is6() {
		text = "[" + text + "]"
	}
	u, err := url.Parse("https://" + strings.TrimPrefix(text, "https://"))
	if err != nil || u.Hostname() == "" || u.User != nil || strings.Trim(u.RequestURI(), "/") != "" {
		return "", errors.New("write --server as HOST, HOST:PORT or https://HOST:PORT")
	}
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), fmt.Sprint(wellknown.DefaultAPIPort))), nil
}

func grantCommand(local Local) *cobra.Command {
	cmd := &cobra.Command{Use: "grant NAME", Short: "Print a kubeconfig that can be taken back", Args: command.Takes(1)}
	command.AddExample(cmd, "Let someone look at everything but Secrets", "rove access grant alice >alice.yaml")
	command.AddExample(cmd, "Let a pipeline deploy to one namespace for 30 days", "rove access grant ci --role edit --namespace shop --ttl 720h >ci.yaml")
	server := Target(cmd, local)
	var request report.GrantRequest
	cmd.Flags().StringVar(&request.Role, "role", "view", "a `ClusterRole`, such as view, edit, admin or cluster-admin")
	cmd.Flags().StringVarP(&request.Namespace, "namespace", "n", "", "the `NAME` of the only namespace in which the role holds")
	follows := cmd.Flags().Bool("follow", false, "make it follow the cluster through moves and the loss of servers; it then needs rove on that machine's PATH")
	complete := grantFlags(cmd, &request)
	asJSON := command.OutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		request.Name = args[0]
		if err := complete(); err != nil {
			return err
		}
		granted, err := report.GrantAccess.Call(cmd.Context(), server, request)
		if err != nil {
			return err
		}
		if *follows {
			if granted.Kubeconfig, err = FollowThrough(cmd.Context(), server, granted.Kubeconfig, granted.Server); err != nil {
				return fault.Errorf("%w", err).Remedy("run rove access revoke %s, and try again", granted.Name)
			}
		} else if !granted.Lasts {
			command.Warn(cmd, []string{granted.Server + " is where this server is now; for a kubeconfig that survives moves, add --follow, or give a server --tls-san"})
		}
		command.Warn(cmd, granted.Warnings)
		if *asJSON {
			return command.PrintJSON(cmd, granted)
		}
		fmt.Fprintf(cmd.ErrOrStderr(), "%s has the role %s in %s until %s. To take that back: rove access revoke %[1]s\n",
			granted.Name, granted.Role, cmp.Or(granted.Namespace, "every namespace"), granted.Expires.Local().Format(time.RFC3339))
		_, err = fmt.Fprint(cmd.OutOrStdout(), granted.Kubeconfig)
		return err
	}
	return cmd
}

func grantsCommand(local Local) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List the grants", Args: command.Takes(0)}
	command.AddExample(cmd, "See who has access", "rove access list")
	server := Target(cmd, local)
	asJSON := command.OutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		grants, err := report.ListAccess.Call(cmd.Context(), server, wire.None{})
		if err != nil {
			return err
		}
		if *asJSON {
			return command.PrintJSON(cmd, grants)
		}
		rows := [][]string{{"NAME", "ROLE", "NAMESPACE", "CREATED", "EXPIRES", "STATE"}}
		for _, g := range grants {
			rows = append(rows, []string{g.Name, g.Role, cmp.Or(g.Namespace, "(all)"), g.Created.Local().Format(time.RFC3339), g.Expires.Local().Format(time.RFC3339), string(g.State)})
		}
		return command.PrintTable(command.Plain(cmd.OutOrStdout()), rows)
	}
	return cmd
}

func revokeCommand(local Local) *cobra.Command {
	cmd := &cobra.Command{Use: "revoke NAME", Short: "Take a grant back, and end its open watches and shells"}
	command.AddExample(cmd, "Take a kubeconfig back", "rove access revoke alice")
	command.AddExample(cmd, "Take back every copy of a server's own, and all that older versions of rove kubeconfig printed", "rove access revoke --shared")
	var which report.GrantSelection
	cmd.Flags().BoolVar(&which.Shared, "shared", false, "instead of a grant, revoke the shared administrator's certificates; each server writes itself a new kubeconfig")
	return accessChange(cmd, local, report.RevokeAccess, &which, "Revoked")
}

func resumeCommand(local Local) *cobra.Command {
	cmd := &cobra.Command{Use: "resume NAME", Short: "Let a grant count again that a restore has suspended"}
	command.AddExample(cmd, "Resume them all, after revoking any that should stay out", "rove access resume --all")
	var which report.GrantSelection
	cmd.Flags().BoolVar(&which.All, "all", false, "resume every one")
	return accessChange(cmd, local, report.ResumeAccess, &which, "Resumed")
}

// accessChange completes a command that takes the name of a grant, or else a flag.
func accessChange(cmd *cobra.Command, local Local, method wire.Method[report.GrantSelection, report.AccessChange], which *report.GrantSelection, done string) *cobra.Command {
	server := Target(cmd, local)
	asJSON := command.OutputFlag(cmd)
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if !which.All && !which.Shared {
			return command.Takes(1)(cmd, args)
		}
		if len(args) > 0 {
			return command.Usage(cmd, errors.New("give either a name or the flag"))
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		which.Name = strings.Join(args, "")
		change, err := method.Call(cmd.Context(), server, *which)
		if err != nil {
			return err
		}
		if *asJSON {
			return command.PrintJSON(cmd, change)
		}
		out := command.Plain(cmd.OutOrStdout())
		if len(change.Names) == 0 {
			_, err := fmt.Fprintln(out, "Nothing was suspended.")
			return err
		}
		fmt.Fprintf(out, "%s %s. That is in force on: %s\n", done, strings.Join(change.Names, ", "), cmp.Or(strings.Join(change.Servers, ", "), "no server yet"))
		for _, s := range change.Unanswered {
			command.Warn(cmd, []string{fmt.Sprintf("%s did not answer: %s; it follows as soon as it reaches the datastore", s.Node, s.Error)})
		}
		return nil
	}
	return cmd
}
