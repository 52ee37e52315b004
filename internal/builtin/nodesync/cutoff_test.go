package nodesync

import (
	"slices"
	"testing"
	"time"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rove/internal/builtin/podprobe/blame"
)

func TestWhenANodeIsTaintedAsCutOff(t *testing.T) {
	now := time.Now()
	tainted := func(key string, effect core.TaintEffect) core.Node {
		return core.Node{Spec: core.NodeSpec{Taints: []core.Taint{{Key: key, Effect: effect}}}}
	}
	notReadyFor := func(d time.Duration) core.Node {
		node := tainted(core.TaintNodeNotReady, core.TaintEffectNoExecute)
		node.Status.Conditions = []core.NodeCondition{{Type: core.NodeReady, Status: core.ConditionFalse, LastTransitionTime: meta.NewTime(now.Add(-d))}}
		return node
	}
	cutOff := tainted(cutOffTaint.Key, cutOffTaint.Effect)
	blamed := blame.Verdicts{"it": blame.Blamed, "other": blame.Cleared}
	for _, row := range []struct {
		what      string
		it, other core.Node
		verdicts  blame.Verdicts
		want      bool
	}{
		{what: "blamed", verdicts: blamed, want: true},
		{what: "cleared", it: cutOff, verdicts: blame.Verdicts{"it": blame.Cleared, "other": blame.Cleared}},
		{what: "starting", verdicts: blame.Verdicts{"it": blame.Undecided, "other": blame.Cleared}},
		{what: "starting again", it: cutOff, verdicts: blame.Verdicts{"it": blame.Undecided, "other": blame.Cleared}, want: true},
		{what: "the other has no probe", verdicts: blame.Verdicts{"it": blame.Blamed, "other": blame.Undecided}, want: true},
		{what: "the other is off", it: cutOff, verdicts: blame.Verdicts{"it": blame.Blamed}},
		{what: "the other is blamed too", verdicts: blame.Verdicts{"it": blame.Blamed, "other": blame.Blamed}},
		{what: "the other has just been cleared", other: cutOff, verdicts: blamed, want: true},
		{what: "the other is cordoned", other: core.Node{Spec: core.NodeSpec{Unschedulable: true}}, verdicts: blamed},
		{what: "the other is reserved", other: tainted("CriticalAddonsOnly", core.TaintEffectNoExecute), verdicts: blamed},
		{what: "the other is a last resort", other: tainted("slow", core.TaintEffectPreferNoSchedule), verdicts: blamed, want: true},
		{what: "the other's kubelet is restarting", other: notReadyFor(time.Second), verdicts: blamed, want: true},
		{what: "the other stays not Ready", other: notReadyFor(time.Hour), verdicts: blamed},
	} {
		row.it.ObjectMeta = meta.ObjectMeta{Name: "it", Annotations: map[string]string{idAnnotation: "it"}}
		row.other.ObjectMeta = meta.ObjectMeta{Name: "other", Annotations: map[string]string{idAnnotation: "other"}}
		if got := wantedTaints([]*core.Node{&row.it, &row.other}, row.verdicts, now)["it"]; got != row.want {
			t.Errorf("%s: got %t", row.what, got)
		}
	}
}

func TestOnlyTheCutOffTaintIsTouched(t *testing.T) {
	f := newFixture(t)
	f.api.Put(`{kind: Node, metadata: {name: s1}, spec: {taints: [{key: edge, effect: NoSchedule}]}}`)
	edge := core.Taint{Key: "edge", Effect: core.TaintEffectNoSchedule}
	for _, want := range [][]core.Taint{{edge, cutOffTaint}, {edge, cutOffTaint}, {edge}} {
		must(t, f.setCutOffTaint(t.Context(), "s1", len(want) > 1))
		node, err := f.Client.CoreV1().Nodes().Get(t.Context(), "s1", meta.GetOptions{})
		must(t, err)
		if !slices.Equal(node.Spec.Taints, want) {
			t.Errorf("got %v, want %v", node.Spec.Taints, want)
		}
	}
}
