package component

import (
	"slices"
	"testing"

	"rove/internal/base/programs"
	"rove/internal/config"
)

func TestUsersFilesReplaceTheProfiles(t *testing.T) {
	n := server()
	hasArguments(t, n.APIServerArgs(), "!--audit !--admission-control-config-file")
	n.Hardening.AuditPolicy = "/policy"
	hasArguments(t, n.APIServerArgs(), "--audit-policy-file=/policy --audit-log-path=/d/server/audit/audit.log !--admission-control-config-file")
	n.Hardening = config.Hardening{CIS: true}
	hasArguments(t, n.APIServerArgs(), "--audit-policy-file=/d/server/audit-policy.json --admission-control-config-file=/d/server/admission.json")
	n.Hardening.Admission = "/admission"
	n.Config.APIServerArgs = []config.Arg{{Name: "audit-log-path", Value: "-"}}
	hasArguments(t, n.APIServerArgs(), "--admission-control-config-file=/admission --audit-log-path=- !--audit-log-path=/d")
}

func TestKubeletReadsOnlyRovesFile(t *testing.T) {
	n := server()
	n.Config.KubeletArgs = []config.Arg{{Name: "config", Value: "/mine"}, {Name: "max-pods", Value: "9"}}
	hasArguments(t, n.KubeletArgs(), "--config=/d/agent/kubelet.json --max-pods=9 !--config=/mine")
}

func TestExtraVariablesReachOneProgram(t *testing.T) {
	n := server()
	n.ExtraEnv = []config.Variable{{Program: programs.APIServer, Name: "HTTPS_PROXY", Value: "http://p"}}
	for program, want := range map[string]bool{programs.APIServer: true, programs.Etcd: false} {
		if got := slices.Contains(n.Child(program, nil, nil).Env, "HTTPS_PROXY=http://p"); got != want {
			t.Errorf("%s has the variable: %t", program, got)
		}
	}
}
