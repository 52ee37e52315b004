package stage

import "encoding/json"

// Today is the build that every host starts with.
const Today = "rove"

// Next is today's code with a later version, which "make bin/next/rove" makes.
const Next = "next/rove"

// Released returns the build of a released commit, which "make compat" makes.
func Released(commit string) string { return "release/" + commit + "/bin/rove" }

// Use makes another build the host's rove, until the host crashes. A build is a path in the folder of built programs.
func (n *Node) Use(build string) *Node {
	n.Helper()
	n.Run("sh", "-ec", `cd /run/lab/bin
		if mountpoint -q rove; then umount --lazy rove; fi
		if [ "$0" != rove ]; then mount --bind "$0" rove; fi`, build)
	return n
}

// Version returns the version of the host's rove.
func (n *Node) Version() string {
	n.Helper()
	var versions struct{ Rove string }
	n.Must(json.Unmarshal([]byte(n.Run("rove", "version", "-o", "json")), &versions))
	return versions.Rove
}

// OwnBinary gives a node that has not started a copy of rove, so that it shares no page with other hosts.
func (n *Node) OwnBinary() *Node {
	n.Helper()
	n.install(Today)
	n.Env = []string{"PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
	return n
}

// install copies built programs to /usr/local/bin, in small writes as a download does. The kernel may cache what cp or
// the linker has written in pieces of megabytes, each of which counts in full once a process touches it.
func (n *Node) install(programs ...string) {
	n.Helper()
	const script = `for from; do to=/usr/local/bin/${from##*/}; dd if=/run/lab/bin/$from of=$to bs=32k conv=fsync; chmod 755 $to; done`
	n.Run(append([]string{"sh", "-ec", script, "install"}, programs...)...)
}
