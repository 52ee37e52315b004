package kube_test

import (
	"errors"
	"testing"

	"rove/internal/kube"
	"rove/internal/kube/kubetest"
)

func TestEachRunOfFailedRenewalsHasOneEvent(t *testing.T) {
	api, failed := kubetest.New(t), errors.New("no server answers")
	var ready bool
	alarm := &kube.RenewalAlarm{Node: "a1", APIReady: func() bool { return ready }}
	for _, step := range []struct {
		name    string
		client  *kube.Client
		ready   bool
		refusal error
		result  error
		writes  int
	}{
		{"a success", &api.Client, true, nil, nil, 0},
		{"no client", nil, true, nil, failed, 0},
		{"no API", &api.Client, false, nil, failed, 0},
		{"the Event is refused", &api.Client, true, errors.New("refused"), failed, 1},
		{"it is taken", &api.Client, true, nil, failed, 1},
		{"the same run", &api.Client, true, nil, failed, 0},
		{"its end", &api.Client, true, nil, nil, 0},
		{"another run", &api.Client, true, nil, failed, 1},
	} {
		ready = step.ready
		api.Intercept(func(string) error { return step.refusal })
		alarm.Note(t.Context(), step.client, step.result)
		if writes := api.Writes(); len(writes) != step.writes || len(writes) > 0 && writes[0] != "POST events/default" {
			t.Errorf("%s: got %q, want %d Events", step.name, writes, step.writes)
		}
	}
}
