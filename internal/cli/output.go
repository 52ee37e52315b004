package cli

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
)

// jsonFlag is --output, which is true for json.
type jsonFlag bool

func outputFlag(cmd *cobra.Command) *jsonFlag {
	asJSON := new(jsonFlag)
	cmd.Flags().VarP(asJSON, "output", "o", "text or json")
	return asJSON
}

func (*jsonFlag) String() string { return "" }
func (*jsonFlag) Type() string   { return "FORMAT" }

func (f *jsonFlag) Set(text string) error {
	if text != "json" && text != "text" {
		return errors.New("write text or json")
	}
	*f = text == "json"
	return nil
}

func printJSON[T any](cmd *cobra.Command, v T) error {
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(v)
}

func printTable(out io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	return table.Flush()
}

// confirmed asks whether to go on.
func confirmed(cmd *cobra.Command, warning string) bool {
	fmt.Fprint(cmd.OutOrStdout(), warning, "Type yes to go on: ")
	answer := make(chan string, 1)
	go func() { line, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n'); answer <- line }()
	select {
	case line := <-answer:
		return strings.TrimSpace(line) == "yes"
	case <-cmd.Context().Done():
		return false
	}
}
