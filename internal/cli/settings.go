package cli

import (
	"os"
	"slices"
	"strings"
	"unsafe"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"rove/internal/cluster"
	"rove/internal/config"
)

// settingFlags declares a flag for each name in the table of settings, and returns a function that resolves
// them together with sources. Those that are not the role's are hidden, and are refused with the reason.
func settingFlags(cmd *cobra.Command, shown cluster.Role, sources config.Sources) func(cluster.Role) (config.Resolved, error) {
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(strings.ReplaceAll(name, "_", "-"))
	})
	flags.StringVarP(&sources.File, "config", "c", "", "read settings from this `FILE` (default "+config.DefaultFile+")")
	for _, name := range config.Names() {
		s := name.Setting
		flag := settingFlag(name, &sources.Flags)
		flag.Hidden = !s.For(shown) || name.Text == s.Alias || s.Class != config.Honoured
		if name.Text == s.Name && (s.Short == "" || flags.ShorthandLookup(s.Short) == nil) {
			flag.Shorthand = s.Short
		}
		flags.AddFlag(flag)
	}
	return func(role cluster.Role) (config.Resolved, error) {
		sources.Role, sources.Environ = role, os.Environ()
		return config.Resolve(sources)
	}
}

func settingFlag(name config.Name, into *[]config.Flag) *pflag.Flag {
	s := name.Setting
	flag, value := &pflag.Flag{Name: name.Text, Usage: s.Help, DefValue: s.Default}, recorder{name.Text, s.Placeholder, into}
	if name.IsPath {
		flag.Usage, value.placeholder = "read "+s.Name+" from this file", "FILE"
	}
	if s.Shape == config.Switch {
		flag.NoOptDefVal, value.placeholder = "true", "bool"
	}
	flag.Value = value
	flag.Annotations = map[string][]string{headingAnnotation: {s.Group}}
	return flag
}

// recorder is a flag that only notes what it is given: package config does the parsing.
type recorder struct {
	name, placeholder string
	into              *[]config.Flag
}

func (r recorder) String() string { return "" }
func (r recorder) Type() string   { return r.placeholder }

func (r recorder) Set(text string) error {
	*r.into = append(*r.into, config.Flag{Name: r.name, Value: text})
	return nil
}

// settingOf returns the setting that an argument such as --token or -t names, or is a form of.
func settingOf(arg string) (config.Name, bool) {
	arg = strings.Replace(strings.Replace(arg, "--s3", "--etcd-s3", 1), "--new-token", "--token", 1)
	for _, name := range config.Names() {
		if strings.ReplaceAll(arg, "_", "-") == "--"+name.Text || name.Setting.Short != "" && arg == "-"+name.Setting.Short {
			return name, true
		}
	}
	return config.Name{}, false
}

// joinSwitches turns "--debug true" into "--debug=true".
func joinSwitches(args []string) (joined []string) {
	for i, arg := range args {
		if _, err := config.ParseBool(arg); err == nil && i > 0 {
			if name, ok := settingOf(args[i-1]); ok && name.Setting.Shape == config.Switch {
				joined[len(joined)-1] += "=" + arg
				continue
			}
		}
		joined = append(joined, arg)
	}
	return joined
}

// hideSecrets returns a copy of the process's arguments, and blots the secrets out of the original, which
// every user of the machine can read.
func hideSecrets(args []string) []string {
	copied := slices.Clone(args)
	for i := range args {
		copied[i] = strings.Clone(args[i])
	}
	for i, arg := range args {
		flag, secret, joined := strings.Cut(arg, "=")
		if name, ok := settingOf(flag); !ok || name.Setting.Shape != config.Hidden || name.IsPath {
			continue
		}
		if !joined && i+1 < len(args) {
			secret = args[i+1]
		}
		// Go's strings for the arguments point at the very memory that /proc shows.
		copy(unsafe.Slice(unsafe.StringData(secret), len(secret)), strings.Repeat("*", len(secret)))
	}
	return copied
}
