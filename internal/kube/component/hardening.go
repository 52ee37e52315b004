package component

import "cmp"

func (n Node) auditPolicy() string { return n.DataDir.Server("audit-policy.json") }
func (n Node) admission() string   { return n.DataDir.Server("admission.json") }

// hardeningFlags are the API server's, for the profile and for the files that replace the profile's.
func (n Node) hardeningFlags() flags {
	h, f := n.Hardening, flags{}
	if h.CIS || h.Admission != "" {
		f["admission-control-config-file"] = cmp.Or(h.Admission, n.admission())
	}
	if h.CIS || h.AuditPolicy != "" {
		f["audit-policy-file"] = cmp.Or(h.AuditPolicy, n.auditPolicy())
		f["audit-log-path"] = n.DataDir.Server("audit", "audit.log")
		// The benchmark's limits.
		f["audit-log-maxage"] = "30"
		f["audit-log-maxbackup"] = "10"
		f["audit-log-maxsize"] = "100"
	}
	return f
}

// hardeningFiles are the profile's, by path.
func (n Node) hardeningFiles() map[string][]byte {
	if !n.Hardening.CIS {
		return nil
	}
	return map[string][]byte{
		n.admission(): encode(object{
			"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration",
			"plugins": []object{{"name": "PodSecurity", "configuration": object{
				"apiVersion": "pod-security.admission.config.k8s.io/v1", "kind": "PodSecurityConfiguration",
				"defaults":   object{"enforce": "restricted", "audit": "restricted", "warn": "restricted"},
				"exemptions": object{"namespaces": []string{"kube-system"}},
			}}},
		}),
		// Metadata keeps Secrets out of the log. Heartbeats would push all else out of it.
		n.auditPolicy(): encode(object{
			"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": []string{"RequestReceived"},
			"rules": []object{
				{"level": "None", "verbs": []string{"get", "update"}, "resources": []object{{"group": "coordination.k8s.io", "resources": []string{"leases"}}}},
				{"level": "None", "nonResourceURLs": []string{"/healthz*", "/livez*", "/readyz*"}},
				{"level": "Metadata"},
			},
		}),
	}
}
