package e2e

import (
	"fmt"
	"os/exec"
	"strings"

	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"rove/internal/builtin/manifests"
	"rove/test/lab"
	"rove/test/stage"
)

const nginxConfig = `user nobody nogroup;
pid /tmp/nginx.pid;
error_log stderr;
events {}
http {
	access_log /dev/stdout;
	server { listen 80; listen [::]:80; root /usr/share/nginx/html; }
}
`

// giveUpstreamImages makes the images that upstream's tests ask for, after their Dockerfiles, from the module's own
// sources and Debian's programs.
func giveUpstreamImages(l *lab.Lab, nodes ...*stage.Node) {
	module, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "k8s.io/kubernetes").Output()
	l.Must(err)
	sources := strings.TrimSpace(string(module)) + "/test/images/"
	image := func(name string, entrypoint []string, command ...string) *stage.Recipe {
		return stage.NewRecipe(l, "registry.k8s.io/"+name, oci.ImageConfig{Entrypoint: entrypoint, Cmd: command}).Shell()
	}
	agnhost := func(name, command string) *stage.Recipe {
		r := image("e2e-test-images/"+name, []string{"/agnhost"}, command).Program("agnhost", "agnhost").
			Program("usr/bin/dig", "dig").Program("usr/bin/curl", "curl").Program("usr/bin/nc", "nc.openbsd").Program("bin/bash", "bash").
			Program("sbin/ip", "ip").Program("sbin/ss", "ss").Program("usr/bin/getent", "getent").
			File("localhost.crt", sources+"agnhost/porter/localhost.crt").File("localhost.key", sources+"agnhost/porter/localhost.key").
			Text("etc/os-release", `NAME="A stand-in for Alpine Linux"`). // one test looks for upstream's base here
			Text("etc/passwd", "root:x:0:0::/root:/bin/sh\nuser-defined-in-image:x:1000:1000::/:/bin/sh\n").
			Text("etc/group", "root:x:0:\nuser-defined-in-image:x:1000:\ngroup-defined-in-image:x:50000:user-defined-in-image\n")
		r.Links["agnhost-2"], r.Modes["uploads"] = "agnhost", 0o755
		return r
	}
	agnhost("agnhost:2.66.1", "pause").To(nodes...)
	agnhost("agnhost:2.55", "pause").Text("previous", "").To(nodes...)
	for _, pet := range []string{"kitten", "nautilus"} {
		agnhost(pet+":1.8", "test-webserver").File("data.json", sources+pet+"/html/data.json").To(nodes...)
	}
	// The shell of Debian's older busybox drops variables with names such as data-1, and upstream's passes them on.
	// So the sh on the PATH is bash. /bin/sh stays busybox's, whose messages a test compares.
	image("e2e-test-images/busybox:1.37.0-2", nil, "sh").Program("usr/local/bin/sh", "bash").To(nodes...)
	image("e2e-test-images/glibc-dns-testing:2.1.1", nil, "sh").Program("usr/bin/dig", "dig").Program("usr/bin/getent", "getent").
		Program("usr/bin/hostname", "hostname").To(nodes...)
	for _, version := range []string{"1.27.0-2", "1.28.0-2"} {
		r := image("e2e-test-images/nginx:"+version, nil, "nginx", "-e", "stderr", "-g", "daemon off;").Program("usr/sbin/nginx", "nginx").
			Text("etc/nginx/nginx.conf", nginxConfig).Text("usr/share/nginx/html/index.html", "Welcome to nginx! "+version)
		r.Modes["var/lib/nginx"], r.Config.StopSignal = 0o755, "SIGQUIT"
		r.To(nodes...)
	}
	nonroot := image("e2e-test-images/nonroot:1.5", nil, "sh")
	nonroot.Config.User = "1234"
	nonroot.To(nodes...)
	setuid := image("e2e-test-images/nonewprivs:1.4", nil, "nnp").Program("usr/local/bin/nnp", "nonewprivs")
	setuid.Modes["usr/local/bin/nnp"] = 0o6755
	setuid.To(nodes...)
	image("e2e-test-images/sample-apiserver:1.29.2", []string{"/sample-apiserver"}).Program("sample-apiserver", "sample-apiserver").To(nodes...)
	image("etcd:3.7.0-0", nil, "etcd").Program("usr/local/bin/etcd", "payload/rove-store").To(nodes...)
	// A test's Ingress brings Traefik, and the suite does not start while a pod of kube-system is not ready.
	for _, n := range nodes {
		n.Give("docker.io/"+manifests.TraefikImage, "traefik")
	}
	pause := stage.NewRecipe(l, "registry.k8s.io/pause:3.10.2", oci.ImageConfig{Entrypoint: []string{"/pause"}, User: "65535:65535"})
	pause.Program("pause", "payload/pause").To(nodes...)
}

// mirrorUpstream gives nodes a registry, for the pods that insist on a pull. push fills it from the first node.
func mirrorUpstream(nodes ...*stage.Node) (push func()) {
	const registry = "10.1.0.5"
	ca := startRegistry(stage.NewNode(nodes[0].Lab, "registry", registry))
	for _, n := range nodes {
		n.Write("/etc/rove/registry.crt", string(ca))
		n.Write("/etc/rove/registries.yaml", fmt.Sprintf(`
mirrors: {registry.k8s.io: {endpoint: ["https://%[1]s:5000"]}}
configs: {"%[1]s:5000": {auth: {username: puller, password: %[2]q}, tls: {ca_file: /etc/rove/registry.crt}}}
`, registry, stage.Password))
	}
	return func() {
		for image := range strings.FieldsSeq(nodes[0].Ready().Run("rove", "ctr", "images", "list", "--quiet")) {
			if path, ok := strings.CutPrefix(image, "registry.k8s.io/e2e-test-images/"); ok {
				nodes[0].Run("rove", "ctr", "images", "push", "--local", "--skip-verify", "--user", "puller:"+stage.Password, registry+":5000/e2e-test-images/"+path, image)
			}
		}
	}
}
