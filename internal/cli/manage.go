package cli

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"rove/internal/cli/command"
	"rove/internal/config"
	"rove/internal/mesh/wire"
	"rove/internal/node/adminapi"
)

func tokenCreateCommand() *cobra.Command {
	var request adminapi.TokenRequest
	var asJSON *command.JSONFlag
	cmd := nodeCommand("create", "Create a join token, and print the command that joins an agent with it", 0, func(cmd *cobra.Command, node wire.Opener, _ []string) error {
		if request.TTL < 0 {
			return command.Usage(cmd, errors.New("--ttl cannot be negative"))
		}
		created, err := adminapi.CreateToken.Call(cmd.Context(), node, request)
		if err != nil {
			return err
		}
		firewalls, _ := adminapi.GetFirewalls.Call(cmd.Context(), node, wire.None{}) // an older rove does not know the call
		printHowToAdmit(cmd.ErrOrStderr(), firewalls)
		if *asJSON {
			return command.PrintJSON(cmd, created)
		}
		fmt.Fprintf(cmd.ErrOrStderr(), "Token %s expires: %s. On the new machine, run as root:\n", created.ID, expiry(created.TokenEntry))
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "rove agent --server %s --token %s\n", created.Server, created.Token)
		return err
	})
	cmd.Flags().DurationVar(&request.TTL, "ttl", 24*time.Hour, "how long the token is valid; 0 means that it never expires")
	cmd.Flags().StringVar(&request.Description, "description", "", "what the token is for")
	asJSON = command.OutputFlag(cmd)
	return cmd
}

func expiry(t adminapi.TokenEntry) string {
	switch {
	case t.Expires.IsZero():
		return "never"
	case t.Expired:
		return "expired"
	}
	return t.Expires.Local().Format(time.RFC3339)
}

func tokenListCommand() *cobra.Command {
	var asJSON *command.JSONFlag
	cmd := nodeCommand("list", "List the join tokens", 0, func(cmd *cobra.Command, node wire.Opener, _ []string) error {
		tokens, err := adminapi.ListTokens.Call(cmd.Context(), node, wire.None{})
		if err != nil {
			return err
		}
		if *asJSON {
			return command.PrintJSON(cmd, tokens)
		}
		rows := [][]string{{"ID", "EXPIRES", "DESCRIPTION"}}
		for _, t := range tokens {
			rows = append(rows, []string{t.ID, expiry(t), t.Description})
		}
		return command.PrintTable(cmd.OutOrStdout(), rows)
	})
	asJSON = command.OutputFlag(cmd)
	return cmd
}

func tokenDeleteCommand() *cobra.Command {
	return nodeCommand("delete ID", "Delete a join token; the nodes that joined with it stay", 1, func(cmd *cobra.Command, node wire.Opener, args []string) error {
		_, err := adminapi.DeleteToken.Call(cmd.Context(), node, args[0])
		if err == nil {
			fmt.Fprintf(cmd.OutOrStdout(), "Token %s is deleted.\n", args[0])
		}
		return err
	})
}

func tokenRotateCommand() *cobra.Command {
	var secret, file string
	cmd := nodeCommand("rotate", "Replace the server token; no node has to restart", 0, func(cmd *cobra.Command, node wire.Opener, _ []string) (err error) {
		if file != "" {
			if secret, err = config.SecretIn(file).Reveal(); err != nil || secret == "" {
				return command.Usage(cmd, cmp.Or(err, fmt.Errorf("%s is empty", file)))
			}
		}
		r, err := adminapi.RotateToken.Call(cmd.Context(), node, secret)
		if err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "The new server token, with fingerprint %s, is in %s on every server. Keep a copy elsewhere too.\n"+
			"Snapshots from before now need the old one, %s, which every server keeps.\n", r.New, r.File, r.Old)
		if r.NotSaved != "" {
			fmt.Fprintf(cmd.ErrOrStderr(), "The snapshot that should follow failed, so run rove snapshot save: %s\n", r.NotSaved)
		}
		return printEach(cmd, "Saved", r.Saved, nil)
	})
	cmd.Flags().StringVar(&secret, "new-token", "", "the new `SECRET` (default: one is generated)")
	cmd.Flags().StringVar(&file, "new-token-file", "", "read the new secret from this `FILE`")
	cmd.MarkFlagsMutuallyExclusive("new-token", "new-token-file")
	return cmd
}

func nodeRemoveCommand() *cobra.Command {
	return nodeCommand("remove NAME", "Remove a node for good, and free its name", 1, func(cmd *cobra.Command, node wire.Opener, args []string) error {
		_, err := adminapi.RemoveNode.Call(cmd.Context(), node, args[0])
		if err == nil {
			fmt.Fprintf(cmd.OutOrStdout(), "%s is removed. To use that machine again, run rove reset --identity on it.\n", args[0])
		}
		return err
	})
}

func peerHintCommand() *cobra.Command {
	return nodeCommand("hint ADDRESS", "Tell this node the new address of another node", 1, func(cmd *cobra.Command, node wire.Opener, args []string) error {
		seed, err := config.ParseSeed(args[0])
		if err != nil {
			return command.Usage(cmd, err)
		}
		found, err := adminapi.Hint.Call(cmd.Context(), node, seed.Targets()[:1])
		switch {
		case err != nil:
		case found == "":
			fmt.Fprintln(cmd.OutOrStdout(), "This node has not joined yet, and will try there too.")
		default:
			fmt.Fprintf(cmd.OutOrStdout(), "Found %s.\n", found)
		}
		return err
	})
}
