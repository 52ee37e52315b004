package apihooks

import "testing"

func TestOnlyARestartsReportIsRefused(t *testing.T) {
	ready, starting := Readiness{Ready: true, BootID: "a"}, Readiness{Message: stillStarting, BootID: "a"}
	for name, row := range map[string]struct {
		group         string
		before, after Readiness
		refused       bool
	}{
		"a restart":          {kubeletGroup, ready, starting, true},
		"a reboot":           {kubeletGroup, ready, Readiness{Message: stillStarting, BootID: "b"}, false},
		"a further fault":    {kubeletGroup, ready, Readiness{Message: "[container runtime is down, " + stillStarting + "]", BootID: "a"}, false},
		"a node that is new": {kubeletGroup, Readiness{BootID: "a"}, starting, false},
		"an administrator":   {"system:masters", ready, starting, false},
	} {
		if err := CheckReadiness([]string{row.group}, row.before, row.after); (err != nil) != row.refused {
			t.Errorf("%s: %v", name, err)
		}
	}
}
