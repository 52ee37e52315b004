package preflight

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"sigs.k8s.io/yaml"

	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/base/programs"
	"rove/internal/config"
	"rove/internal/kube/apihooks"
)

// checkPolicies has the API server load each of its files of policy. Those that are missing are reported elsewhere.
func (p parser) checkPolicies(ctx context.Context, args []config.Arg) error {
	if p.program != programs.APIServer {
		return nil
	}
	gates := slices.DeleteFunc(slices.Clone(args), func(a config.Arg) bool { return a.Name != "feature-gates" })
	var faults []error
	for _, arg := range append(slices.Clone(args), config.Arg{Name: "audit-policy-file", Value: p.config.Hardening.AuditPolicy}) {
		if !slices.Contains(policyFlags, arg.Name) || !fsutil.Exists(arg.Value) {
			continue
		}
		if output, err := p.run(ctx, slices.Concat(gates, []config.Arg{arg}), "--"+apihooks.LoadFlag); err != nil {
			faults = append(faults, fault.Usagef("%s: the API server would not start with %s: %s", arg.Name, arg.Value, bytes.TrimSpace(output)).Remedy("correct that file"))
		}
	}
	return errors.Join(faults...)
}

var policyFlags = []string{"authentication-config", "authorization-config", "audit-policy-file"}

// checkAuthorizers refuses an authorization-config under which kubelets or controllers could do nothing.
func checkAuthorizers(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil //nolint:nilerr // it is reported with the other files that are missing
	}
	type authorizer struct{ Type string }
	var file struct{ Authorizers []authorizer }
	if err := yaml.Unmarshal(text, &file); err != nil {
		return fmt.Errorf("kube-apiserver-arg authorization-config: %s: %w", path, err)
	}
	has := func(kind string) bool { return slices.Contains(file.Authorizers, authorizer{kind}) }
	// What these two allow is the user's affair.
	if has("Webhook") || has("AlwaysAllow") || has("Node") && has("RBAC") {
		return nil
	}
	return fault.Errorf("kube-apiserver-arg authorization-config: with the authorizers in %s, the cluster's own components would be refused", path).
		Remedy("list one of the type Node, and one of the type RBAC")
}
