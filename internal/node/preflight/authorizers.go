package preflight

import (
	"fmt"
	"os"
	"slices"

	"sigs.k8s.io/yaml"

	"rove/internal/base/fault"
)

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
