package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"rove/test/lab"
	"rove/test/stage"
)

// desk is a laptop with an administrator's kubeconfig.
type desk struct{ stage.Laptop }

// newDesk returns one on the LAN.
func newDesk(server *stage.Node) desk {
	d := desk{stage.NewLaptop(server.Lab, "10.1.0.99")}
	d.Use(server.Run("rove", "kubeconfig"))
	return d
}

func (d desk) rove(args ...string) (string, error) {
	return d.Ask(append([]string{"rove"}, args...)...)
}

// begin starts a command as the user.
func (d desk) begin(command ...string) *lab.Process {
	return d.Host.Start(d.AsUser(command...)...)
}

// shows waits until a command prints all of these parts, whatever its exit status.
func (d desk) shows(line string, parts ...string) {
	d.Helper()
	d.Eventually("rove "+line, says(parts[0], func() (string, error) {
		output, err := d.rove(strings.Fields(line)...)
		return fmt.Sprint(output, "\n", err), nil
	}, parts[1:]...))
}

// inOrder returns why text does not match the patterns, one after the other.
func inOrder(text string, patterns ...string) error {
	rest := text
	for _, pattern := range patterns {
		at := regexp.MustCompile(pattern).FindStringIndex(rest)
		if at == nil {
			return fmt.Errorf("%q is missing, or out of order, in:\n%s", pattern, text)
		}
		rest = rest[at[1]:]
	}
	return nil
}

// ends waits for a command to exit with this status, having said each of these things.
func ends(t lab.T, command *lab.Process, status int, parts ...string) {
	t.Helper()
	got := command.Wait()
	t.Logf("\n%s", command.Output())
	same(t, "the exit status", got, status)
	has(t, command.Output(), parts...)
}

// alone runs a subtest that no later one builds on, so the test goes on if it fails.
func alone(l *lab.Lab, name string, run func(t *testing.T)) {
	parent := l.T.(*testing.T)
	parent.Helper()
	parent.Run(name, func(t *testing.T) {
		l.Step(t, func() { run(t) })
	})
}

func printed(p *lab.Process) func() (string, error) {
	return func() (string, error) { return p.Output(), nil }
}

func as(laptop stage.Laptop, command ...string) func() (string, error) {
	return func() (string, error) { return laptop.Ask(command...) }
}
