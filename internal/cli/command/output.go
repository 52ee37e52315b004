package command

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/spf13/cobra"
)

// JSONFlag is --output, which is true for json.
type JSONFlag bool

// OutputFlag declares --output.
func OutputFlag(cmd *cobra.Command) *JSONFlag {
	asJSON := new(JSONFlag)
	cmd.Flags().VarP(asJSON, "output", "o", "text or json")
	return asJSON
}

func (*JSONFlag) String() string { return "" }

// Type implements pflag.Value.
func (*JSONFlag) Type() string { return "FORMAT" }

// Set implements pflag.Value.
func (f *JSONFlag) Set(text string) error {
	if text != "json" && text != "text" {
		return errors.New("write text or json")
	}
	*f = text == "json"
	return nil
}

// PrintJSON prints a command's result for scripts.
func PrintJSON[T any](cmd *cobra.Command, v T) error {
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(v)
}

// PrintTable prints rows in aligned columns.
func PrintTable(out io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	return table.Flush()
}

// Confirmed asks whether to go on.
func Confirmed(cmd *cobra.Command, warning string) bool {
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

// Warn prints each warning on a line of its own.
func Warn(cmd *cobra.Command, warnings []string) {
	for _, warning := range warnings {
		fmt.Fprintln(Plain(cmd.ErrOrStderr()), "warning:", warning)
	}
}

// Plain returns a writer for text from other nodes, which must not be able to command the terminal.
func Plain(out io.Writer) io.Writer { return plain{out} }

type plain struct{ out io.Writer }

func (p plain) Write(text []byte) (int, error) {
	_, err := p.out.Write(bytes.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, text))
	return len(text), err
}

// IsTerminal reports whether a person sees out as it is written.
func IsTerminal(out io.Writer) bool {
	file, isFile := out.(*os.File)
	if !isFile {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}

// PrintIndented prints lines under a heading, or nothing if there are none.
func PrintIndented(out io.Writer, margin, heading string, lines []string) {
	if len(lines) > 0 {
		indent := "\n" + margin + "  "
		fmt.Fprintln(out, margin+heading+indent+strings.Join(lines, indent))
	}
}
