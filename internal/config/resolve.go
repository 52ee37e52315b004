package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"rove/internal/base/fault"
	"rove/internal/cluster"
)

// Sources is where settings come from.
type Sources struct {
	Role cluster.Role
	// Flags are in the order given.
	Flags []Flag
	// Environ is as os.Environ returns it.
	Environ []string
	// File is the value of --config, or empty.
	File string
	// Installed is the file to read if nothing names one, where that is not the default.
	Installed string
	// Outdated, if set, names a drop-in whose keys give way to every flag and variable.
	Outdated func(main string) string
}

// Flag is a setting from the command line.
type Flag struct{ Name, Value string }

// Resolved is a Config, and how it came about.
type Resolved struct {
	Config
	// Origins has an entry for each of the role's settings, in the table's order.
	Origins  []Origin
	Warnings []string
	// File is the main file of settings, whether or not it exists.
	File string

	chosen map[*Setting]choice
}

// Origin is a setting's value for display, and where it came from.
type Origin struct {
	Setting *Setting
	Values  []string
	From    string
}

// FromDefault is the origin of a setting that nobody gave.
const FromDefault = "default"

func resolve(src Sources) (Resolved, error) {
	r := resolver{role: src.Role, chosen: map[*Setting]choice{}, shared: map[*Setting]bool{}, env: map[string]string{}}
	for _, pair := range src.Environ {
		name, text, _ := strings.Cut(pair, "=")
		r.env[name] = text
	}
	file := cmp.Or(src.File, r.env[variable("config")], r.env["K3S_CONFIG_FILE"])
	if src.Installed != DefaultFile {
		file = cmp.Or(file, src.Installed)
	}
	if src.Outdated != nil {
		given := resolver{role: r.role, env: r.env, chosen: map[*Setting]choice{}, shared: map[*Setting]bool{}}
		given.readK3sVariables()
		given.readVariables(src.Environ)
		given.readFlags(src.Flags)
		given.siftArgs()
		r.outdated, r.anew = src.Outdated(cmp.Or(file, DefaultFile)), given.chosen
	}
	// From the weakest source to the strongest.
	r.readK3sVariables()
	r.readFiles(file)
	r.readVariables(src.Environ)
	r.readFlags(src.Flags)
	r.siftArgs()
	kubeletFile := r.readKubeletFile()

	result := r.store()
	if len(kubeletFile) > 0 {
		result.KubeletOverlay = result.KubeletOverlay.Over(kubeletFile)
	}
	result.settleCNI()
	if r.faults == nil && result.IsServer() {
		if r.describesCluster && !result.onlyJoins() {
			result.takeKubeadmDefaults()
		}
		result.showDerivedDefaults()
		result.noteEndpointPort(r.endpoint)
		if result.S3.ConfigSecret != "" && result.S3.Bucket != "" {
			result.notef("etcd-s3-config-secret is not read, since etcd-s3-bucket is given")
		}
	}
	result.File, result.chosen = cmp.Or(file, DefaultFile), r.chosen
	result.noteRegistriesBeside()
	if r.faults == nil {
		r.faults = result.contradictions()
	}
	if r.faults != nil {
		return result, fault.Usagef("%w", errors.Join(r.faults...))
	}
	return result, nil
}

type layer int

const (
	k3sLayer layer = iota + 1
	fileLayer
	variableLayer
	flagLayer
)

// choice is what a setting holds so far, and from which layer.
type choice struct {
	values []value
	layer  layer
}

type resolver struct {
	role   cluster.Role
	env    map[string]string
	chosen map[*Setting]choice
	// shared holds the servers' settings that an agent was given as facts about its cluster.
	shared map[*Setting]bool
	// In the file outdated, the settings that are given anew are passed over.
	outdated string
	anew     map[*Setting]choice
	// describesCluster is whether a file has an InitConfiguration or a ClusterConfiguration.
	describesCluster bool
	endpoint         endpoint
	faults           []error
	warnings         []string
}

func (r *resolver) notef(format string, args ...any) {
	r.warnings = append(r.warnings, fmt.Sprintf(format, args...))
}

func (r *resolver) faultf(format string, args ...any) {
	r.faults = append(r.faults, fmt.Errorf(format, args...))
}

// assign gives a setting the values in texts, after those that it has if add is set.
func (r *resolver) assign(name Name, texts []string, from string, l layer, add bool) {
	s, old := name.Setting, r.chosen[name.Setting]
	var values []value
	if add {
		values = old.values
	}
	for _, text := range texts {
		for _, part := range s.split(text) {
			values = append(values, value{part, name.IsPath, from, l})
		}
	}
	switch {
	case len(values) > 0 && !s.For(r.role) && !r.shared[s]:
		r.faultf("%s: %s is a setting of servers, and this is an agent", from, s.Name)
	case len(values) > 1 && !s.repeats():
		r.faultf("%s: %s takes one value", from, s.Name)
	case l != fileLayer && l == old.layer && len(old.values) > 0 && len(values) > 0 && old.values[0].isPath != name.IsPath:
		r.faultf("%s and %s both give %s: keep one", old.values[0].from, from, s.Name)
	default:
		r.chosen[s] = choice{values, l}
	}
}

func (r *resolver) readK3sVariables() {
	for _, name := range Names() {
		// One shell profile often serves both roles, and k3s's agent passes over its server's variables too.
		if key := name.k3sVariable(); r.env[key] != "" && name.Setting.For(r.role) {
			r.assign(name, []string{r.env[key]}, key, k3sLayer, false)
		}
	}
}

// otherFiles are where k3s and RKE2 keep their settings.
var otherFiles = []string{"/etc/rancher/k3s/config.yaml", "/etc/rancher/rke2/config.yaml"}

func (r *resolver) readFiles(given string) {
	paths, err := filesOf(cmp.Or(given, DefaultFile), given != "")
	if err != nil {
		r.faults = append(r.faults, err)
	}
	for _, other := range otherFiles {
		if _, err := os.Stat(other); err == nil && len(paths) == 0 {
			r.warnings = append(r.warnings, fmt.Sprintf("%s is not read: to use it, give --config %[1]s, or copy it to %s", other, DefaultFile))
		}
	}
	for _, path := range paths {
		text, err := readText(path)
		if err != nil {
			r.faults = append(r.faults, err)
			continue
		}
		entries, err := parseEntries(text)
		if err != nil {
			r.faultf("%s: %w", path, err)
		}
		r.readEntries(path, entries)
	}
}

func (r *resolver) readEntries(path string, entries []entry) {
	type use struct {
		setting *Setting
		add     bool
	}
	firstLine := map[use]int{}
	for _, e := range entries {
		from := fmt.Sprintf("%s:%d", path, e.line)
		if e.key == "" {
			r.remark(from, e)
			continue
		}
		key, add := strings.CutSuffix(e.key, "+")
		name, err := Lookup(key)
		if err != nil {
			r.faultf("%s: %w", from, err)
			continue
		}
		if path == r.outdated && len(r.anew[name.Setting].values) > 0 {
			continue
		}
		if key != name.Text {
			r.warnings = append(r.warnings, fmt.Sprintf("%s: %s is usually written %s", from, key, name.Text))
		}
		switch line, repeated := firstLine[use{name.Setting, add}]; {
		case e.err != nil:
			r.faultf("%s: %s: %w", from, name.Text, e.err)
		case !name.Setting.For(r.role) && (!e.shared || !name.Setting.ClusterWide || name.Setting.Shape == Hidden):
			// One file often serves every node.
			r.notef("%s: %s has nothing to act on here: it is for servers", from, name.Text)
		case repeated:
			r.faultf("%s: %s is also set on line %d: keep one", from, name.Setting.Name, line)
		case add && !name.Setting.repeats():
			r.faultf("%s: %s is not a list, so + cannot add to it", from, name.Text)
		default:
			firstLine[use{name.Setting, add}], r.shared[name.Setting] = e.line, e.shared
			r.assign(name, e.texts, from, fileLayer, add)
		}
	}
}

func (r *resolver) remark(from string, e entry) {
	r.describesCluster = r.describesCluster || e.kind == initKind || e.kind == clusterKind
	switch {
	case e.err != nil:
		r.faultf("%s: %w", from, e.err)
	case e.note != "":
		r.warnings = append(r.warnings, from+": "+e.note)
	case e.endpoint != Seed{}:
		r.endpoint = endpoint{e.endpoint, from}
	case e.role != "" && e.role != r.role:
		r.faultf("%s: this document is for rove %s, since controlPlane is what makes a join a server's", from, e.role)
	}
}

func (r *resolver) readVariables(environ []string) {
	for _, pair := range slices.Sorted(slices.Values(environ)) {
		key, text, _ := strings.Cut(pair, "=")
		written, ours := strings.CutPrefix(key, variablePrefix)
		if !ours || text == "" || written == "CONFIG" || strings.HasPrefix(written, "TEST_") {
			continue
		}
		// Others may use the prefix too, such as Kubernetes for a Service named rove: so only a warning.
		if name, err := Lookup(written); err != nil {
			r.warnings = append(r.warnings, fmt.Sprintf("%s: %v", key, err))
		} else {
			r.assign(name, []string{text}, key, variableLayer, false)
		}
	}
}

func (r *resolver) readFlags(flags []Flag) {
	for _, flag := range flags {
		name, err := Lookup(flag.Name)
		if err != nil {
			r.faults = append(r.faults, err)
			continue
		}
		below := r.chosen[name.Setting].layer
		add := name.Setting.repeats() && (below == fileLayer || below == flagLayer)
		r.assign(name, []string{flag.Value}, "--"+flag.Name, flagLayer, add)
	}
}

// store parses what was chosen into a Config.
func (r *resolver) store() Resolved {
	result := Resolved{Config: Config{Role: r.role}, Warnings: r.warnings}
	for i := range Table {
		s := &Table[i]
		if !s.For(r.role) && !r.shared[s] {
			continue
		}
		target, values := &result.Config, r.chosen[s].values
		if len(values) == 0 && s.Default != "" {
			values = []value{{text: s.Default, from: FromDefault}}
			if s.ClusterWide {
				target = &Config{}
			}
		}
		origin := Origin{Setting: s}
		var sources []string
		for _, v := range values {
			shown, err := s.store(target, v)
			if err != nil {
				r.faultf("%s: %s%s: %w", v.from, s.Name, quoted(s, v.text), err)
			}
			origin.Values, sources = append(origin.Values, shown), append(sources, v.from)
		}
		origin.From = cmp.Or(strings.Join(slices.Compact(sources), ", "), FromDefault)
		result.Origins = append(result.Origins, origin)
	}
	result.Warnings, result.notes = append(result.Warnings, result.notes...), nil
	return result
}

// quoted shows a faulty value, unless it is of a kind that may hold a secret.
func quoted(s *Setting, text string) string {
	if s.Shape == Hidden || s.Shape == Args || s.Placeholder == "JSON" || strings.Contains(text, "@") {
		return ""
	}
	return fmt.Sprintf(" %.80q", text)
}
