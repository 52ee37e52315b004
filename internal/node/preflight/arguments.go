package preflight

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"rove/internal/base/fault"
	"rove/internal/config"
	"rove/internal/kube/component"
)

// CheckArguments returns the faults that components would stop at. A node does not ask this as it starts, since its
// components try again until a file has come.
func CheckArguments(ctx context.Context, c config.Config, executable func(program string) (string, error)) error {
	files := append(c.ArgFiles(),
		config.NamedFile{Setting: "datastore-cafile", Path: c.DatastoreTLS.CA},
		config.NamedFile{Setting: "datastore-certfile", Path: c.DatastoreTLS.Cert},
		config.NamedFile{Setting: "datastore-keyfile", Path: c.DatastoreTLS.Key},
		config.NamedFile{Setting: "etcd-s3-endpoint-ca", Path: c.S3.CA},
	)
	if registries, err := c.Runtime.Registries(); err == nil && c.RunsPods() { // CheckFiles reports the error
		for _, path := range registries.TLSFiles() {
			files = append(files, config.NamedFile{Setting: c.Runtime.RegistriesFile, Path: path})
		}
	}
	var faults []error
	for _, file := range files {
		// rove makes the one kind when it starts, and CheckFiles reports the other.
		if file.Path == "" || strings.HasPrefix(file.Path, string(c.DataDir)+"/") || file.Path == c.KubeletFile() {
			continue
		}
		if _, err := os.Stat(file.Path); errors.Is(err, fs.ErrNotExist) {
			faults = append(faults, missing(file.Setting, err))
		}
	}
	if path := c.AuthorizationFile(); path != "" {
		faults = append(faults, checkAuthorizers(path))
	}
	all := c.ComponentArgs()
	for _, setting := range slices.Sorted(maps.Keys(all)) {
		p := parser{executable, strings.TrimSuffix(setting, "-arg"), c}
		faults = append(faults, p.faults(ctx, all[setting])...)
		faults = append(faults, p.checkGates(ctx, c.FeatureGates(setting), all[setting]))
		faults = append(faults, p.checkPlugins(ctx, all[setting]))
		faults = append(faults, p.checkPolicies(ctx, all[setting]))
	}
	return errors.Join(faults...)
}

func missing(setting string, err error) error {
	return fault.Usagef("%s: %w", setting, err).Remedy("name a file that exists, or leave the setting out")
}

// parser asks a component itself, which parses its flags before it prints its help and exits.
type parser struct {
	executable func(program string) (string, error)
	program    string
	config     config.Config
}

func (p parser) parse(ctx context.Context, args ...config.Arg) (output []byte, err error) {
	return p.run(ctx, args, "--help")
}

// run needs a last flag at which the program exits.
func (p parser) run(ctx context.Context, args []config.Arg, last string) (output []byte, err error) {
	path, err := p.executable(p.program)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, path)
	cmd.Args = []string{p.program}
	for _, arg := range args {
		cmd.Args = append(cmd.Args, "--"+arg.String())
	}
	cmd.Args = append(cmd.Args, last)
	cmd.Env = component.Environ(p.program, p.config.DataDir, os.Environ())
	return cmd.CombinedOutput()
}

// These are the words of pflag, and of Go's own package, which etcd uses. The kubelet logs them, with their quotes escaped.
var (
	unknownFlag = regexp.MustCompile(`unknown flag: |flag provided but not defined: `)
	badValue    = regexp.MustCompile(`invalid (argument|value|boolean value) \\?"`)
)

// faults names no value, since one may be a password.
func (p parser) faults(ctx context.Context, args []config.Arg) (faults []error) {
	if len(args) == 0 {
		return nil
	}
	if _, err := p.parse(ctx, args...); err == nil {
		return nil
	}
	// A component stops at its first fault.
	for _, arg := range args {
		switch output, err := p.parse(ctx, arg); {
		case err == nil:
		case unknownFlag.Match(output):
			faults = append(faults, fault.Usagef("%s-arg: %[1]s has no flag %s", p.program, arg.Name).Remedy("correct the name, or leave out a flag that an earlier version had"))
		case badValue.Match(output):
			faults = append(faults, fault.Usagef("%s-arg: %[1]s does not take that value for %s", p.program, arg.Name).Remedy("write it as the reference of %s says", p.program))
		default:
			faults = append(faults, fmt.Errorf("%s-arg: %s could not be tried: %w", p.program, arg.Name, err))
		}
	}
	return faults
}
