package kubernetes

import (
	"errors"

	"k8s.io/apiserver/pkg/audit/policy"
	"k8s.io/kubernetes/cmd/kube-apiserver/app/options"
)

// loadFiles returns what the API server would stop at in the files of its policies.
func loadFiles(opts *options.ServerRunOptions) error {
	if err := opts.GenericServerRunOptions.ComponentGlobalsRegistry.Set(); err != nil {
		return err
	}
	_, authenticationErr := opts.Authentication.ToAuthenticationConfig()
	_, authorizationErr := opts.Authorization.ToAuthorizationConfig(nil)
	var auditErr error
	if opts.Audit.PolicyFile != "" {
		_, auditErr = policy.LoadPolicyFromFile(opts.Audit.PolicyFile)
	}
	return errors.Join(authenticationErr, authorizationErr, auditErr)
}
