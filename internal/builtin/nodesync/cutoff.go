package nodesync

import (
	"context"
	"errors"
	"slices"
	"time"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rove/internal/builtin/podprobe/blame"
	"rove/internal/kube"
)

// cutOffTaint keeps new pods off a node where they would not work. It evicts none.
var cutOffTaint = core.Taint{Key: "rove/cut-off", Effect: core.TaintEffectNoSchedule}

// briefly is how long a Node may be not Ready, as after a start or a move, and still count as a place for pods.
const briefly = time.Minute

func isCutOffTaint(t core.Taint) bool { return cutOffTaint.MatchTaint(&t) }

func isTainted(node *core.Node) bool { return slices.ContainsFunc(node.Spec.Taints, isCutOffTaint) }

// wantedTaints says, by name, whether each Node that is up should have the taint. None should if that left no place for pods.
func wantedTaints(nodes []*core.Node, verdicts blame.Verdicts, now time.Time) map[string]bool {
	wanted := map[string]bool{}
	place := false
	for _, node := range nodes {
		verdict, up := verdicts[idOf(node)]
		if !up {
			continue
		}
		wanted[node.Name] = verdict == blame.Blamed || verdict == blame.Undecided && isTainted(node)
		place = place || !wanted[node.Name] && takesPods(node, now)
	}
	for name := range wanted {
		wanted[name] = wanted[name] && place
	}
	return wanted
}

// takesPods reports whether an ordinary pod could go to a Node, but for cutOffTaint.
func takesPods(node *core.Node, now time.Time) bool {
	down := func(c core.NodeCondition) bool {
		return c.Type == core.NodeReady && c.Status != core.ConditionTrue && now.Sub(c.LastTransitionTime.Time) > briefly
	}
	bars := func(t core.Taint) bool {
		return t.Effect != core.TaintEffectPreferNoSchedule && !isCutOffTaint(t) && allClear[t.Key].Type != core.NodeReady
	}
	return !node.Spec.Unschedulable && !slices.ContainsFunc(node.Status.Conditions, down) && !slices.ContainsFunc(node.Spec.Taints, bars)
}

// followVerdicts taints the Nodes that are cut off, and only those.
func (r *Reconciler) followVerdicts(ctx context.Context, cached []*core.Node) (err error) {
	wanted := wantedTaints(cached, r.Verdicts.Get(), time.Now())
	for _, node := range cached {
		if want, up := wanted[node.Name]; up && want != isTainted(node) && r.Mesh.Reaches(idOf(node)) {
			err = errors.Join(err, r.setCutOffTaint(ctx, node.Name, want))
		}
	}
	return err
}

func (r *Reconciler) setCutOffTaint(ctx context.Context, name string, want bool) error {
	ctx, cancel := context.WithTimeout(ctx, 2*kube.Patience)
	defer cancel()
	node, err := r.Client.CoreV1().Nodes().Get(ctx, name, meta.GetOptions{})
	if err != nil || isTainted(node) == want {
		return kube.IgnoreAbsent(err)
	}
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, isCutOffTaint)
	if want {
		node.Spec.Taints = append(node.Spec.Taints, cutOffTaint)
	}
	if _, err := r.Client.CoreV1().Nodes().Update(ctx, node, meta.UpdateOptions{}); err != nil {
		return err
	}
	r.Log.Info("changed whether a Node takes new pods", "node", name, "cutOff", want)
	return nil
}
