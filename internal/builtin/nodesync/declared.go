package nodesync

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	core "k8s.io/api/core/v1"

	"rove/internal/cluster"
	"rove/internal/mesh/addrbook"
)

const (
	// declaredAnnotation holds the labels and taints that the node last asked for.
	declaredAnnotation = "rove/declared"
	// displacedAnnotation holds those that the Node had under the same keys before it asked. They are an
	// administrator's, and come back when it stops asking.
	displacedAnnotation = "rove/displaced"
)

// applyDeclared gives a Node the labels and taints that its member asks for. Each is touched only when the request
// for it changes, so what an administrator then does to it stays.
func applyDeclared(node *core.Node, info addrbook.Entry) {
	want := permitted(*info.Node, info.IsServer())
	declared, _ := json.Marshal(want)
	if node.Annotations[declaredAnnotation] == string(declared) {
		return
	}
	before := annotated(node, declaredAnnotation, info.IsServer())
	displaced := annotated(node, displacedAnnotation, info.IsServer())

	if node.Labels == nil {
		node.Labels = map[string]string{}
	}
	displacedLabels := redeclare(node.Labels, labelValues(before), labelValues(want), labelValues(displaced))
	for _, label := range defaultLabels(info) {
		node.Labels[label.Key] = label.Value
	}

	taints := map[taintKey]string{}
	for _, t := range node.Spec.Taints {
		taints[keyOf(t)] = t.Value
	}
	displacedTaints := redeclare(taints, taintValues(before), taintValues(want), taintValues(displaced))
	setTaints(node, taints)

	node.Annotations[declaredAnnotation] = string(declared)
	delete(node.Annotations, displacedAnnotation)
	if len(displacedLabels)+len(displacedTaints) > 0 {
		text, _ := json.Marshal(specOf(displacedLabels, displacedTaints))
		node.Annotations[displacedAnnotation] = string(text)
	}
}

// redeclare changes have from the request before to the request want. displaced is what before had covered, and the
// result is what want covers.
func redeclare[K comparable](have, before, want, displaced map[K]string) map[K]string {
	holds := func(m map[K]string, key K, value string) bool {
		held, ok := m[key]
		return ok && held == value
	}
	covered := map[K]string{}
	for key, value := range before {
		original, hadOne := displaced[key]
		switch {
		case holds(want, key, value):
			if hadOne {
				covered[key] = original
			}
		case !holds(have, key, value): // an administrator has changed or removed it since
		case hadOne:
			have[key] = original
		default:
			delete(have, key)
		}
	}
	for key, value := range want {
		if holds(before, key, value) {
			continue
		}
		if original, ok := have[key]; ok {
			covered[key] = original
		}
		have[key] = value
	}
	return covered
}

// annotated reads one of the two annotations. A kubelet can edit those, so they are held to the same rule as a request.
func annotated(node *core.Node, annotation string, isServer bool) cluster.NodeSpec {
	var spec cluster.NodeSpec
	_ = json.Unmarshal([]byte(node.Annotations[annotation]), &spec) // one that is damaged claims nothing
	return permitted(spec, isServer)
}

func permitted(asked cluster.NodeSpec, isServer bool) cluster.NodeSpec {
	return cluster.NodeSpec{
		Arch:   asked.Arch,
		Labels: slices.DeleteFunc(slices.Clone(asked.Labels), func(l cluster.Label) bool { return l.Validate() != nil || l.Reserved() && !isServer }),
		Taints: slices.DeleteFunc(slices.Clone(asked.Taints), func(t cluster.Taint) bool { return t.Validate() != nil }),
	}
}

// taintKey is what a Node can have only one taint of.
type taintKey struct{ key, effect string }

func keyOf(t core.Taint) taintKey { return taintKey{t.Key, string(t.Effect)} }

func (k taintKey) compare(other taintKey) int {
	return cmp.Or(cmp.Compare(k.key, other.key), cmp.Compare(k.effect, other.effect))
}

// setTaints leaves in place, with their times, the taints that stay as they are.
func setTaints(node *core.Node, values map[taintKey]string) {
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t core.Taint) bool {
		value, stays := values[keyOf(t)]
		return !stays || value != t.Value
	})
	for _, k := range slices.SortedFunc(maps.Keys(values), taintKey.compare) {
		if !slices.ContainsFunc(node.Spec.Taints, func(t core.Taint) bool { return keyOf(t) == k }) {
			node.Spec.Taints = append(node.Spec.Taints, core.Taint{Key: k.key, Value: values[k], Effect: core.TaintEffect(k.effect)})
		}
	}
}

func labelValues(spec cluster.NodeSpec) map[string]string {
	values := map[string]string{}
	for _, l := range spec.Labels {
		values[l.Key] = l.Value
	}
	return values
}

func taintValues(spec cluster.NodeSpec) map[taintKey]string {
	values := map[taintKey]string{}
	for _, t := range spec.Taints {
		values[taintKey{t.Key, t.Effect}] = t.Value
	}
	return values
}

func specOf(labels map[string]string, taints map[taintKey]string) (spec cluster.NodeSpec) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		spec.Labels = append(spec.Labels, cluster.Label{Key: key, Value: labels[key]})
	}
	for _, k := range slices.SortedFunc(maps.Keys(taints), taintKey.compare) {
		spec.Taints = append(spec.Taints, cluster.Taint{Label: cluster.Label{Key: k.key, Value: taints[k]}, Effect: k.effect})
	}
	return spec
}
