package stage

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"rove/internal/host/cri"
	"rove/test/lab"
)

// Recipe assembles an image from this machine's files.
type Recipe struct {
	cri.Image
	lab *lab.Lab
}

// NewRecipe starts an empty image.
func NewRecipe(l *lab.Lab, name string, config oci.ImageConfig) *Recipe {
	config.Env = []string{"PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
	return &Recipe{lab: l, Image: cri.Image{
		Name: name, Arch: runtime.GOARCH, Config: config, Programs: map[string][]byte{}, Links: map[string]string{}, Modes: map[string]int64{},
	}}
}

// Text adds a file. Like all paths in an image, its own has no leading slash.
func (r *Recipe) Text(path, text string) *Recipe {
	delete(r.Links, path)
	r.Programs[path] = []byte(text)
	return r
}

// File adds a copy of one.
func (r *Recipe) File(path, from string) *Recipe {
	r.lab.Helper()
	text, err := os.ReadFile(from)
	r.lab.Must(err)
	return r.Text(path, string(text))
}

var library = regexp.MustCompile(`(/\S+) \(0x`)

// Program adds a program with its libraries. It is one that was built, or else one on the PATH.
func (r *Recipe) Program(path, name string) *Recipe {
	r.lab.Helper()
	from, err := exec.LookPath(filepath.Join(lab.Bin(), name))
	if err != nil {
		from, err = exec.LookPath(name)
	}
	r.lab.Must(err)
	needs, _ := exec.Command("ldd", from).Output() // which fails on a static program
	for _, found := range library.FindAllStringSubmatch(string(needs), -1) {
		r.File(found[1][1:], found[1])
	}
	// conda-forge's programs need the loader and no library, which ldd does not show.
	const loader = "/lib64/ld-linux-x86-64.so.2"
	if r.File(path, from); strings.Contains(string(r.Programs[path][:min(8192, len(r.Programs[path]))]), loader) {
		r.File(loader[1:], loader)
	}
	return r
}

// Shell adds busybox, and the folders and users that scripts expect.
func (r *Recipe) Shell() *Recipe {
	r.lab.Helper()
	applets, err := exec.Command("busybox", "--list").Output()
	r.lab.Must(err)
	for applet := range strings.FieldsSeq(string(applets)) {
		r.Links["bin/"+applet] = "busybox"
	}
	r.Links["usr/bin/env"] = "/bin/busybox"
	r.Modes["tmp"], r.Modes["var/run"], r.Modes["root"] = 0o1777, 0o755, 0o700
	return r.Program("bin/busybox", "busybox").
		Text("etc/passwd", "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n").Text("etc/group", "root:x:0:\nnogroup:x:65534:\n")
}

// To puts the image on nodes' disks.
func (r *Recipe) To(nodes ...*Node) {
	r.lab.Helper()
	archive, err := r.Archive()
	r.lab.Must(err)
	for _, n := range nodes {
		n.Write(DataDir+"/agent/images/"+strings.NewReplacer("/", "-", ":", "-").Replace(r.Name)+".tar", string(archive))
	}
}

// Give puts an image of one built program on the node's disk.
func (n *Node) Give(image, program string) *Node {
	n.Helper()
	NewRecipe(n.Lab, image, oci.ImageConfig{Entrypoint: []string{"/" + program}}).Program(program, program).To(n)
	return n
}
