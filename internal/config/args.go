package config

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Arg is a flag for one of the components.
type Arg struct{ Name, Value string }

func (a Arg) String() string { return a.Name + "=" + a.Value }

var argName = regexp.MustCompile(`^[a-z][a-z0-9.-]*$`)

func splitArg(text string) (name, value string) {
	name, value, hasValue := strings.Cut(strings.TrimLeft(text, "-"), "=")
	if !hasValue {
		value = "true"
	}
	// Kubernetes reads _ in a flag's name as -, so it is no way around the wiring.
	return strings.ReplaceAll(name, "_", "-"), value
}

// last returns the value that a component would take for a flag, or empty.
func last(args []Arg, name string) string {
	for _, arg := range slices.Backward(args) {
		if arg.Name == name {
			return arg.Value
		}
	}
	return ""
}

func (w wiring) parse(text string) (Arg, error) {
	name, value := splitArg(text)
	if !argName.MatchString(name) {
		return Arg{}, errors.New("write flag=value")
	}
	switch rule := w[name]; {
	case !rule.refuses:
		return Arg{name, value}, nil
	case rule.instead == "":
		return Arg{}, fmt.Errorf("rove sets %s itself and depends on it: leave it out", name)
	default:
		return Arg{}, fmt.Errorf("rove sets %s itself: use the setting %s", name, rule.instead)
	}
}

// siftArgs takes out the arguments that mean one of rove's settings, or that say what is so anyway.
func (r *resolver) siftArgs() {
	for _, setting := range slices.Sorted(maps.Keys(wirings)) {
		args, _ := Lookup(setting)
		given := r.chosen[args.Setting]
		var kept []value
		for _, v := range given.values {
			flag, text := splitArg(v.text)
			switch rule := wirings[setting][flag]; {
			case rule.anyway != nil && rule.anyway(text):
				r.notef("%s: rove has no need of %s %s: %s", v.from, setting, flag, rule.because)
			case rule.means != nil:
				r.lift(rule.means(text), []string{text}, v.from, v.layer)
			default:
				kept = append(kept, v)
			}
		}
		r.chosen[args.Setting] = choice{kept, given.layer}
	}
}

// lift gives a setting values that were written in a component's terms.
func (r *resolver) lift(setting string, texts []string, from string, l layer) {
	name, _ := Lookup(setting)
	old := r.chosen[name.Setting].values
	var fresh []string
	for _, text := range texts {
		fresh = append(fresh, name.Setting.split(text)...)
	}
	fresh = slices.DeleteFunc(fresh, func(text string) bool {
		return slices.ContainsFunc(old, func(o value) bool { return o.text == text })
	})
	addsUp := setting == "node-label" || setting == "node-taint"
	if len(old) > 0 && len(fresh) > 0 && !addsUp {
		r.faultf("%s and %s give different values for %s: keep one", old[0].from, from, setting)
		return
	}
	r.shared[name.Setting] = true
	r.assign(name, fresh, from, l, true)
}

// NamedFile is a file that a setting names.
type NamedFile struct{ Setting, Path string }

// inputFlag matches the flags that name a file, and notInput the exceptions.
var (
	inputFlag = regexp.MustCompile(`(file|config|conf)$`)
	notInput  = []string{"lock-file", "log-file", "runtime-config", "machine-id-file", "boot-id-file"}
)

// ComponentArgs returns the arguments that were given for each component, by their setting.
func (c Config) ComponentArgs() map[string][]Arg {
	return map[string][]Arg{
		kubeletArg: c.KubeletArgs, proxyArg: c.KubeProxyArgs, etcdArg: c.EtcdArgs,
		apiServerArg: c.APIServerArgs, controllerArg: c.ControllerArgs, schedulerArg: c.SchedulerArgs,
	}
}

// FeatureGates returns the gates that a component is given, each as NAME=BOOL. Later ones win.
func (c Config) FeatureGates(setting string) (gates []string) {
	overlay := map[string]Overlay{kubeletArg: c.KubeletOverlay, proxyArg: c.ProxyOverlay}[setting]
	inFile, _ := overlay["featureGates"].(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(inFile)) {
		gates = append(gates, fmt.Sprintf("%s=%v", name, inFile[name]))
	}
	for _, arg := range c.ComponentArgs()[setting] {
		// etcd's gates are its own.
		if arg.Name == "feature-gates" && setting != etcdArg {
			gates = append(gates, field{Shape: List}.split(arg.Value)...)
		}
	}
	return gates
}

// AuthorizationFile is the API server's authorization-config, if it has one.
func (c Config) AuthorizationFile() string { return last(c.APIServerArgs, "authorization-config") }

// ArgFiles returns the files that components' arguments name as their input.
func (c Config) ArgFiles() (files []NamedFile) {
	all := c.ComponentArgs()
	for _, setting := range slices.Sorted(maps.Keys(all)) {
		for _, arg := range all[setting] {
			if arg.Value != "" && inputFlag.MatchString(arg.Name) && !slices.Contains(notInput, arg.Name) {
				files = append(files, NamedFile{setting + " " + arg.Name, arg.Value})
			}
		}
	}
	return files
}
