package e2e

import (
	"crypto/rand"
	"fmt"
	"math"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"rove/test/lab"
	"rove/test/stage"
)

// bulky returns the probe's image, with this many MiB of random data.
func bulky(l *lab.Lab, name string, mib int) *stage.Recipe {
	recipe := stage.NewRecipe(l, name, oci.ImageConfig{Entrypoint: []string{"/probe"}}).Program("probe", "probe")
	recipe.Programs["data"] = make([]byte, mib<<20)
	rand.Read(recipe.Programs["data"])
	return recipe
}

// importImage pipes an image into the client, and returns the most anonymous memory that each host's rove and containerd had meanwhile.
func importImage(c desk, recipe *stage.Recipe, hosts ...*lab.Host) (peaks map[string]float64) {
	c.Helper()
	archive, err := recipe.Archive()
	c.Must(err)
	c.Write("/var/tmp/image.tar", string(archive))
	began := time.Now()
	command := c.begin("sh", "-c", "cat /var/tmp/image.tar | rove image import -")
	peaks = map[string]float64{}
	c.Eventually("the import", func() error {
		for _, h := range hosts {
			for program, memory := range h.Memory() {
				if who := program + " on " + h.Name; program == "rove" || program == "containerd" {
					peaks[who] = max(peaks[who], math.Round(memory.Anonymous))
				}
			}
		}
		if time.Sleep(200 * time.Millisecond); !command.Exited() {
			return fmt.Errorf("it says: %s", command.Output())
		}
		return nil
	})
	c.Logf("%s took %s, with these MiB at most: %v\n%s", recipe.Name, time.Since(began).Round(100*time.Millisecond), peaks, command.Output())
	same(c.Lab, "the exit status", command.Wait(), 0)
	has(c.Lab, command.Output(), "3 of 3")
	return peaks
}

func imagesOn(n *stage.Node) string { return n.Run("rove", "ctr", "images", "list") }

func TestLongImagesAndPromotion(t *testing.T) {
	l := lab.New(t)
	server := stage.NewNode(l, "server", "10.1.0.10").Start("server", "--embedded-registry", "--disable", "metrics-server,traefik")
	far := behindNAT(l, "far").Join("agent", server)
	near, late := stage.NewNode(l, "near", "10.1.0.20"), stage.NewNode(l, "late", "10.1.0.21")
	// Its token would not let a server join.
	joinByPrintedCommand(near, server.Ready())
	far.Ready()
	laptop := newDesk(server)

	step(l, "an image from the laptop runs behind NAT", func(t *testing.T) {
		drops := func() int { return strings.Count(server.Read(stage.DataDir+"/logs/rove.log"), "link down") }
		before := drops()
		small := importImage(laptop, bulky(l, "docker.io/library/small:1", 50), laptop.Host, server.Host, far.Host)
		large := importImage(laptop, bulky(l, "docker.io/library/large:1", 500), laptop.Host, server.Host, far.Host)
		same(t, "the count of programs that were measured", len(large), 5)
		for who, peak := range large {
			if peak > small[who]+100 {
				t.Errorf("%s needed %.0f MiB for the small image, and %.0f for the large", who, small[who], peak)
			}
		}
		same(t, "the count of links that were lost", drops(), before)
		runs(server, "small", "small:1", `"nodeName": "far"`)
		runs(server, "large", "large:1", `"nodeName": "far"`)
	})

	step(l, "a cut archive and an agent change nothing", func(t *testing.T) {
		refused(t, errorOf(laptop.Ask("sh", "-c", "head -c 9000000 /var/tmp/image.tar | rove image import -")), "cannot be read")
		refused(t, errorOf(laptop.Ask("sh", "-c", "yes | head -c 99000000 | rove image import -")), "cannot be read")
		refused(t, errorOf(near.Try("rove", "image", "delete", "small:1")), "this node is an agent")
		refused(t, errorOf(laptop.rove("image", "delete", "small:1", "absent")), "no image docker.io/library/absent:latest")
		has(t, server.Run("rove", "image", "list"), "small:1", "3 of 3")
	})

	step(l, "a user with a view role can change nothing", func(t *testing.T) {
		laptop.Write("/var/tmp/viewer", server.Run("rove", "access", "grant", "viewer", "--role", "view"))
		for _, line := range []string{"image import /var/tmp/image.tar", "image delete small:1", "node promote near", "upgrade /run/lab/bin/probe", "upgrade --cancel"} {
			refused(t, errorOf(laptop.rove(strings.Fields(line+" --kubeconfig /var/tmp/viewer")...)), "not an administrator")
		}
	})

	step(l, "a deletion reaches a node that was off, and an image one that joins later", func(t *testing.T) {
		near.Stop()
		output, err := laptop.rove("image", "delete", "large:1")
		l.Must(err)
		has(t, output, "Deleted docker.io/library/large:1", "Did not answer", "near")
		has(t, server.Run("rove", "image", "list", "-o", "json"), `"name": "docker.io/library/small:1"`, "\"unanswered\": [\n    \"near\"")
		near.Start()
		late.Join("agent", server).Ready()
		runs(server, "late", "small:1", `"nodeName": "late"`)
		near.Ready()
		for _, n := range []*stage.Node{server, far, near, late} {
			n.Eventually("the deletion on "+n.Name, func() error {
				if images := imagesOn(n); strings.Contains(images, "large:1") || !strings.Contains(images, "small:1") {
					return fmt.Errorf("it has %s", images)
				}
				return nil
			})
		}
		same(t, "large blobs on the server", server.Run("find", stage.DataDir+"/server/images", "-size", "+100M"), "")
		near.Eventually("its disk space", func() error {
			if large, err := near.Try("find", stage.DataDir+"/agent/containerd", "-size", "+100M"); err != nil || large != "" {
				return fmt.Errorf("it has %q: %w", large, err)
			}
			return nil
		})
		server.Kubectl("exec", "large", "--", "/probe", "name")
	})

	step(l, "nodes pull from each other, by digest only", func(t *testing.T) {
		bulky(l, "lab.test/private:1", 5).To(near)
		near.Eventually("the archive", says("lab.test/private:1", func() (string, error) { return imagesOn(near), nil }))
		digest := regexp.MustCompile(`lab.test/private:1 .*(sha256:[0-9a-f]{64})`).FindStringSubmatch(imagesOn(near))[1]
		runs(server, "peer", "lab.test/private@"+digest, `"nodeName": "far"`)
		server.Run("rove", "crictl", "pull", "lab.test/private@"+digest)
		refused(t, errorOf(late.Try("rove", "crictl", "pull", "lab.test/private:1")), "lab.test")
	})

	app := stage.Deploy(server, far, near, late)
	dependant := app.Depend(near, far)
	containers := stage.Steady(app.Nodes)

	step(l, "an agent that could not serve is not promoted", func(t *testing.T) {
		refused(t, errorOf(laptop.rove("node", "promote", "far")), "behind NAT")
		refused(t, errorOf(laptop.rove("node", "promote", "absent")), "no node")
		refused(t, errorOf(near.Try("rove", "node", "promote", "near")), "this node is an agent")
		holder := near.Host.Start("probe", "proxy", ":6443")
		near.Eventually("the port to be taken", says(":6443", outputOf(near, "ss", "-ltn")))
		refused(t, errorOf(laptop.rove("node", "promote", "near")), "port 6443", "in use")
		near.Signal(holder.PID(), syscall.SIGKILL)
		holder.Wait()
		server.Voters("server")
	})

	step(l, "two agents become servers, with their pods running", func(t *testing.T) {
		began := time.Now()
		ends(t, laptop.begin("rove", "node", "promote", "near"), 0, "near is a server", "promote a third")
		t.Logf("that took %.1f s", time.Since(began).Seconds())

		// This one dies when its disk has just become a server's.
		late.Stop()
		late.Env = []string{"ROVE_TEST_FAILPOINT=bootstrap/committed"}
		late.Start().Ready()
		command := server.Host.Start("rove", "node", "promote", "late", "-o", "json")
		same(t, "the node's exit status", late.Process.Wait(), -1)
		late.Env = nil
		late.Start()
		ends(t, command, 0, `"stage": "done"`, `"tolerates": 1`)
		server.Voters("server", "near", "late")
		has(t, server.Run("rove", "history", "--kind", "member"), "became a server")
		dependant.Undisturbed(everyCall...)
		containers()
	})

	step(l, "they carry the cluster, and its images, without the first server", func(*testing.T) {
		near.Ready()
		near.Eventually("its role", says("control-plane", outputOf(near, "rove", "kubectl", "get", "node", "near")))
		l.Eventually("the images", says("4 of 4", func() (string, error) { return laptop.rove("image", "list") }))
		server.Crash()
		l.Eventually("a write", stage.Writes(near.API()))
		far.Run("rove", "ctr", "images", "remove", "--sync", "docker.io/library/small:1")
		restart(far, syscall.SIGTERM)
		far.Eventually("the image", says("small:1", func() (string, error) { return imagesOn(far), nil }))
	})
}
