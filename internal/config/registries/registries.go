// Package registries reads k3s's registries.yaml, and says it again in containerd's terms.
package registries

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/url"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// fallback is the name that stands for every other registry.
const fallback = "*"

// File is registries.yaml.
type File struct {
	Mirrors map[string]Mirror `yaml:"mirrors"`
	Configs map[string]Access `yaml:"configs"`
	// Peers is no part of the file. It puts the embedded registry before every mirror.
	Peers bool `yaml:"-"`
}

// Mirror is where to look for one registry's images first.
type Mirror struct {
	Endpoints []Endpoint `yaml:"endpoint"`
	Rewrites  Rewrites   `yaml:"rewrite"`
}

// Access is how to talk to one host.
type Access struct {
	Auth Auth `yaml:"auth"`
	TLS  struct {
		CA         string `yaml:"ca_file"`
		Cert       string `yaml:"cert_file"`
		Key        string `yaml:"key_file"`
		SkipVerify bool   `yaml:"insecure_skip_verify"`
	} `yaml:"tls"`
}

// Auth is a host's credentials, with containerd's names too.
type Auth struct {
	Username      string `yaml:"username"       toml:"username,omitempty"`
	Password      string `yaml:"password"       toml:"password,omitempty"`
	Auth          string `yaml:"auth"           toml:"auth,omitempty"`
	IdentityToken string `yaml:"identity_token" toml:"identitytoken,omitempty"`
}

// Endpoint is the root of a registry's API.
type Endpoint struct{ url.URL }

// UnmarshalYAML implements yaml.Unmarshaler.
func (e *Endpoint) UnmarshalYAML(node *yaml.Node) error {
	text := node.Value
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || u.User != nil || u.RawQuery != "" || u.Scheme != "https" && u.Scheme != "http" {
		return fmt.Errorf("line %d: write an endpoint like https://mirror.example:5000, with its password under configs", node.Line)
	}
	u.Path = cmp.Or(strings.TrimRight(u.Path, "/"), "/v2")
	e.URL = *u
	return nil
}

// Rewrites rename repositories. The first that matches applies.
type Rewrites []rewrite

type rewrite struct {
	pattern     *regexp.Regexp
	replacement string
}

// UnmarshalYAML implements yaml.Unmarshaler, and keeps the file's order.
func (r *Rewrites) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind != yaml.MappingNode {
		return fmt.Errorf("line %d: write each rewrite as pattern: replacement", node.Line)
	}
	for i := 0; i < len(node.Content); i += 2 {
		pattern, err := regexp.Compile(node.Content[i].Value)
		if err != nil {
			return fmt.Errorf("line %d: %w", node.Content[i].Line, err)
		}
		*r = append(*r, rewrite{pattern, node.Content[i+1].Value})
	}
	return nil
}

func (r Rewrites) apply(repository string) string {
	for _, rule := range r {
		if rule.pattern.MatchString(repository) {
			return rule.pattern.ReplaceAllString(repository, rule.replacement)
		}
	}
	return repository
}

var (
	hostName = regexp.MustCompile(`^(\*|[A-Za-z0-9\[][A-Za-z0-9._:\]-]*)$`)
	// decoderNoise is the values, which may be passwords, and the Go types in the decoder's errors.
	decoderNoise = regexp.MustCompile("`[^\n]*` | in(to| type) [^\n]*|yaml: (unmarshal errors:\\s*)?")
)

// Parse reads the file, and refuses any field that it does not know.
func Parse(text string) (f File, err error) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	decoder.KnownFields(true)
	if err := decoder.Decode(&f); err != nil && !errors.Is(err, io.EOF) {
		return File{}, errors.New(decoderNoise.ReplaceAllString(err.Error(), ""))
	}
	for _, name := range f.names() {
		if !hostName.MatchString(name) {
			return File{}, fmt.Errorf("%.60q is not a registry's name: write host or host:port, with no scheme or path", name)
		}
		if tls := f.Configs[name].TLS; (tls.Cert == "") != (tls.Key == "") {
			return File{}, fmt.Errorf("%s: cert_file and key_file go together: give both", name)
		}
		if m := f.Mirrors[name]; len(m.Rewrites) > 0 && len(m.Endpoints) == 0 {
			return File{}, fmt.Errorf("%s: a rewrite applies to endpoints: give one", name)
		}
	}
	return f, nil
}
