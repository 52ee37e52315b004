package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"rove/internal/base/fsutil"
	"rove/test/lab"
	"rove/test/stage"
)

// engine does what docker run --privileged does, but that the container has the host's network. Its root is an overlay
// that outlasts it, with volumes, private mounts, and no /dev/kmsg. /proc/sys is the host's, with the lab's stand-ins.
const engine = `set -e
cd /var/container
mount -t overlay -o lowerdir=layer1:layer0,upperdir=upper,workdir=work overlay root
for volume in $VOLUMES; do
	mkdir -p $volume root$volume
	mount --bind $volume root$volume
done
mount -t proc proc root/proc
mount --rbind /proc/sys root/proc/sys
mount --rbind /sys root/sys
mount -t tmpfs -o mode=755 tmpfs root/dev
for device in null zero full random urandom tty; do cp -a /dev/$device root/dev/; done
printf 'nameserver 127.0.0.11\noptions ndots:0\n' >root/etc/resolv.conf
cp /etc/hosts root/etc/hosts

enter='cd root; mkdir -p .old; pivot_root . .old; umount -l /.old; exec "$@"'
[ -n "$CGROUP2" ] || exec sh -ec "$enter" sh "$@"
mkdir -p $CGROUP2/container
echo $$ >$CGROUP2/container/cgroup.procs
exec unshare --cgroup sh -ec "umount -l root/sys/fs/cgroup; mount -t cgroup2 cgroup2 root/sys/fs/cgroup; $enter" sh "$@"
`

// container is the image, unpacked on a host.
type container struct {
	*stage.Node
	config  oci.ImageConfig
	process *lab.Process
}

// loadImage reads the archive as Docker 20.10 does, by its manifest.json.
func loadImage(n *stage.Node) *container {
	n.Helper()
	giveRelease(n.Host, "*-image-"+runtime.GOARCH+".tar")
	n.Run("sh", "-ec", "mkdir /var/container && cd /var/container && mkdir root upper work && tar -xf "+release+"/*.tar")
	n.Write("/var/container/engine", engine)
	var manifests []struct {
		Config           string
		RepoTags, Layers []string
	}
	n.Must(json.Unmarshal([]byte(n.Read("/var/container/manifest.json")), &manifests))
	has(n.Lab, strings.Join(manifests[0].RepoTags, " "), "rove:latest")
	var image oci.Image
	n.Must(json.Unmarshal([]byte(n.Read("/var/container/"+manifests[0].Config)), &image))
	same(n.Lab, "the platform", image.OS+"/"+image.Architecture, "linux/"+runtime.GOARCH)
	for i, layer := range manifests[0].Layers {
		sum := n.Run("sh", "-ec", "cd /var/container && mkdir $1 && tar -xf $0 -C $1 && sha256sum $0", layer, fmt.Sprint("layer", i))
		has(n.Lab, sum, image.RootFS.DiffIDs[i].Encoded())
	}
	return &container{Node: n, config: image.Config}
}

// run starts the container, in a cgroup of its own below cgroup2 if that is given.
func (c *container) run(cgroup2 string, args ...string) {
	c.Helper()
	volumes := ""
	for volume := range c.config.Volumes {
		volumes += volume + " "
	}
	c.process = c.Host.Start(slices.Concat(
		[]string{"VOLUMES=" + volumes, "CGROUP2=" + cgroup2, "ROVE_TOKEN=" + sharedSecret},
		[]string{"unshare", "--mount", "--ipc", "--pid", "--fork", "sh", "/var/container/engine", "env"},
		c.config.Env, c.config.Entrypoint, args)...)
}

// first returns the host's ID of the container's first process.
func (c *container) first() (pid int) {
	c.Helper()
	c.Eventually("the container", func() error {
		pids := c.PIDs("/bin/sh", c.config.Entrypoint[0])
		if pids == nil {
			return errors.New(c.process.Output())
		}
		pid = pids[0]
		return nil
	})
	return pid
}

func (c *container) logs() (string, error) { return c.process.Output(), nil }

func (c *container) exec(args ...string) (string, error) {
	return c.Try(slices.Concat([]string{"nsenter", "--target", strconv.Itoa(c.first()), "--mount", "--ipc", "--pid", "env"}, c.config.Env, args)...)
}

func TestLongImage(t *testing.T) {
	l := lab.New(t)
	server := stage.NewNode(l, "server", "10.1.0.10").Start("server", "--token", sharedSecret, "--disable", "metrics-server")
	box := loadImage(withShell(stage.NewNode(l, "box", "10.1.0.20")))
	cgroup2 := "/sys/fs/cgroup"
	if !fsutil.Exists(cgroup2 + "/cgroup.controllers") {
		cgroup2 = ""
	}
	start := func() {
		// Docker's own DNS, which knows the other containers.
		box.Host.Start("dnsmasq", "--keep-in-foreground", "--conf-file=/dev/null", "--no-resolv", "--bind-interfaces", "--listen-address=127.0.0.11",
			"--local=/#/", "--host-record=s1,10.1.0.10", "--host-record=outside.test,10.9.9.9")
		box.run(cgroup2, "agent", "--server", "https://s1:6443")
		box.Eventually("the node", func() error {
			output, err := box.exec("rove", "status")
			if err != nil {
				return fmt.Errorf("%w: %s\n%s", err, output, box.process.Output())
			}
			return nil
		})
	}

	var app *stage.App
	step(l, "it joins, and runs pods", func(t *testing.T) {
		start()
		app = stage.Deploy(server.Ready(), box.Node)
		box.Eventually("an outside name", says("10.9.9.9", func() (string, error) { return app.Ask(box.Node, "/lookup?name=outside.test.") }))
		has(t, box.Read(stage.DataDir+"/agent/containerd.toml"), "overlayfs")
		output, err := box.exec("sh", "-ec", "crictl ps; iptables --version; modprobe --version; grep -c BEGIN /etc/ssl/certs/ca-certificates.crt; grep ' / / .* shared:' /proc/1/mountinfo")
		l.Must(err)
		has(t, output, "Running", "nf_tables", "kmod")
	})

	step(l, "containerd takes the archive as an OCI layout", func(t *testing.T) {
		giveRelease(server.Host, "*-image-"+runtime.GOARCH+".tar")
		server.Run("sh", "-c", "rove ctr images import --local "+release+"/*.tar")
		has(t, server.Run("rove", "ctr", "images", "check"), "library/rove:latest", "complete")
	})

	step(l, "pods outlive a crash, and orphans are reaped", func(*testing.T) {
		containers, before := stage.Steady(app.Nodes), box.PIDs("rove", "agent")
		box.Signal(before[0], syscall.SIGSEGV)
		box.Eventually("the crash", says("status 134, and starts again", box.logs))
		box.Ready()
		app.Await()
		containers()
		// The crash made orphans of all its children.
		box.Eventually("no zombies", func() error {
			return errorOf(box.exec("sh", "-c", `! grep -s '^State:.Z' /proc/[0-9]*/status | grep .`))
		})
	})

	step(l, "a stop is graceful, and a start follows the new address", func(t *testing.T) {
		parted := leaveTaker(server, box.Node)
		box.Signal(box.first(), syscall.SIGTERM)
		same(t, "the exit status", box.process.Wait(), 0)
		has(t, box.process.Output(), "The pods have stopped")
		parted("hook signal dns")
		box.Crash()
		box.Boot()
		box.Connect("lan", "10.1.0.21")
		start()
		app.Await()
	})

	if cgroup2 == "" && !fsutil.Exists("/sys/fs/cgroup/unified") {
		return
	}
	step(l, "the root cgroup is vacated", func(t *testing.T) {
		// Beside cgroup v1, the unified hierarchy has no controllers for a kubelet, but processes move in it all the same.
		if cgroup2 == "" {
			box.Crash()
			box.Boot()
			cgroup2 = "/sys/fs/cgroup/unified"
			box.run(cgroup2, "agent", "--server", "https://s1:6443")
			box.Eventually("rove's own check", says("lacks the cgroup controllers", box.logs))
		}
		has(t, box.Run("cat", fmt.Sprintf("/proc/%d/cgroup", box.first())), "0::/container/init")
		same(t, "the processes in the root", box.Run("cat", cgroup2+"/container/cgroup.procs"), "")
	})
}
