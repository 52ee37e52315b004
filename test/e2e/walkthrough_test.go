package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"rove/test/lab"
	"rove/test/stage"
)

// promptLine is a command on the page, after the name of its machine.
var promptLine = regexp.MustCompile(`(?m)^    (s\d)# (.*)$`)

// The test types the page's own commands, and checks what its text says of them.
func TestLongWalkthrough(t *testing.T) {
	l := lab.New(t)
	page, err := os.ReadFile(filepath.Join(lab.Bin(), "../docs/walkthrough.md"))
	l.Must(err)
	s1 := underSystemd(l, "s1", "192.168.1.11")
	s2 := underSystemd(l, "s2", "192.168.1.12")
	s3 := underSystemd(l, "s3", "192.168.1.13")
	machines := map[string]*stage.Node{"s1": s1, "s2": s2, "s3": s3}
	// The lab has no registry, so the probe stands in for the page's web server.
	standIn := oci.ImageConfig{Entrypoint: []string{"/probe", "serve", ":80"}}
	stage.NewRecipe(l, "docker.io/library/nginx:stable", standIn).Program("probe", "probe").To(s1, s2, s3)

	// follow runs the commands under a heading, and returns all that they print.
	var token string
	follow := func(heading string) (printed string) {
		_, section, _ := strings.Cut(string(page), "\n## "+heading+"\n")
		section, _, _ = strings.Cut(section, "\n## ")
		for _, line := range promptLine.FindAllStringSubmatch(section, -1) {
			machine, command := machines[line[1]], strings.ReplaceAll(line[2], "TOKEN", token)
			output := machine.Run("sh", "-c", "cd && exec 2>&1 && "+command)
			if strings.HasSuffix(command, "/server/token") {
				token = output
			}
			printed += output + "\n"
		}
		return printed
	}

	step(l, "one machine", func(t *testing.T) { has(t, follow("One machine"), ": ready", "control-plane") })

	step(l, "three servers", func(t *testing.T) {
		has(t, follow("Three servers"), "s3, server")
		l.Eventually("the status", says("tolerates 1 failure", outputOf(s3, "rove", "status")))
	})

	step(l, "an application", func(t *testing.T) { has(t, follow("An application"), "successfully rolled out", "LoadBalancer") })

	step(l, "a new address", func(t *testing.T) {
		containers := stage.Steady([]*stage.Node{s1, s2, s3})
		has(t, follow("A new address"), "condition met", "Running")
		containers()
	})

	step(l, "a backup and a kubeconfig", func(t *testing.T) {
		has(t, follow("A backup, and a kubeconfig"), "Saved /var/tmp/cluster.snapshot", "warning:")
		l.Must(errorOf(stage.Write(s2.PatientClient(s1.Read("/var/tmp/cluster.yaml"), ""))))
	})
}
