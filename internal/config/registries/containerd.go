package registries

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

func (f File) names() []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(f.Mirrors)), maps.Keys(f.Configs)))))
}

func lookup[T any](byName map[string]T, name string) T {
	if found, has := byName[name]; has {
		return found
	}
	return byName[fallback]
}

// Auths returns credentials by host. The fallback's go only to the hosts that the file names.
func (f File) Auths() map[string]Auth {
	hosts := slices.DeleteFunc(f.names(), func(name string) bool { return name == fallback })
	for _, m := range f.Mirrors {
		for _, e := range m.Endpoints {
			hosts = append(hosts, e.Host)
		}
	}
	auths := map[string]Auth{}
	for _, host := range hosts {
		if auth := lookup(f.Configs, host).Auth; auth != (Auth{}) {
			auths[host] = auth
		}
	}
	if auth, has := auths["docker.io"]; has && f.Configs["registry-1.docker.io"].Auth == (Auth{}) {
		auths["registry-1.docker.io"] = auth
	}
	return auths
}

// TLSFiles returns the paths of the certificates and keys that the file names.
func (f File) TLSFiles() (paths []string) {
	for _, access := range f.Configs {
		paths = append(paths, access.TLS.CA, access.TLS.Cert, access.TLS.Key)
	}
	slices.Sort(paths)
	return slices.DeleteFunc(slices.Compact(paths), func(path string) bool { return path == "" })
}

// Hosts returns each registry's hosts.toml, by folder. redirector is where ServeHTTP is served. With
// mirrorsOnly, a registry that has mirrors is never asked itself.
func (f File) Hosts(redirector netip.AddrPort, mirrorsOnly bool) map[string]string {
	files := map[string]string{}
	names, first := f.names(), ""
	if f.Peers {
		names = append(names, fallback)
		// Without "resolve", it is never asked what a tag stands for.
		first = fmt.Sprintf("\n[host.%s]\noverride_path = true\ncapabilities = [\"pull\"]\n", quote(fmt.Sprintf("http://%s%sv2", redirector, PeersRoute)))
	}
	for _, name := range names {
		mirror := lookup(f.Mirrors, name)
		root, tables := f.tls(name), first
		for i, e := range mirror.Endpoints {
			address := e.String()
			if len(mirror.Rewrites) > 0 {
				address = fmt.Sprintf("http://%s%s%s/%d", redirector, Route, url.PathEscape(name), i)
			}
			options := "override_path = true\ncapabilities = [\"pull\", \"resolve\"]\n" + f.tls(e.Host)
			if mirrorsOnly && i == len(mirror.Endpoints)-1 {
				root = "server = " + quote(address) + "\n" + options
			} else if table := "\n[host." + quote(address) + "]\n"; !strings.Contains(tables, table) {
				tables += table + options
			}
		}
		files[strings.ReplaceAll(name, fallback, "_default")] = root + tables
	}
	return files
}

func (f File) tls(host string) (options string) {
	tls := lookup(f.Configs, host).TLS
	if tls.CA != "" {
		options += "ca = " + quote(tls.CA) + "\n"
	}
	if tls.Cert != "" {
		options += "client = [[" + quote(tls.Cert) + ", " + quote(tls.Key) + "]]\n"
	}
	if tls.SkipVerify {
		options += "skip_verify = true\n"
	}
	return options
}

// quote writes a TOML string. The file is written by hand because the order of its tables matters.
func quote(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

// Route starts the paths that ServeHTTP answers.
const Route = "/mirror/"

// PeersRoute starts those of the embedded registry. No registry can have its name.
const PeersRoute = Route + "_peers/"

var mirrorPath = regexp.MustCompile(`^` + Route + `([^/]+)/(\d+)/(.+)(/(?:manifests|blobs|referrers)/[^/]+)$`)

// ServeHTTP redirects containerd, which cannot rename repositories itself, to the new name on the mirror. It
// goes there with the mirror's own certificates and password, so neither they nor images pass through here.
func (f File) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if parts := mirrorPath.FindStringSubmatch(r.URL.Path); parts != nil {
		mirror := lookup(f.Mirrors, parts[1])
		if i, err := strconv.Atoi(parts[2]); err == nil && i < len(mirror.Endpoints) {
			target := mirror.Endpoints[i].JoinPath(mirror.Rewrites.apply(parts[3]), parts[4])
			target.RawQuery = r.URL.RawQuery
			http.Redirect(w, r, target.String(), http.StatusTemporaryRedirect)
			return
		}
	}
	http.NotFound(w, r)
}
