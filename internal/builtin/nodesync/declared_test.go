package nodesync

import (
	"slices"
	"strings"
	"testing"

	core "k8s.io/api/core/v1"

	"rove/internal/cluster"
)

// specFrom reads labels and taints, which have a colon, from words.
func specFrom(t *testing.T, words string) (spec cluster.NodeSpec) {
	t.Helper()
	for word := range strings.FieldsSeq(words) {
		if taint, err := cluster.ParseTaint(word); err == nil {
			spec.Taints = append(spec.Taints, taint)
			continue
		}
		label, err := cluster.ParseLabel(word)
		if err != nil {
			t.Fatalf("%s: %v", word, err)
		}
		spec.Labels = append(spec.Labels, label)
	}
	return spec
}

// marks writes a Node's taints, and the labels that not every Node has.
func marks(node *core.Node) string {
	var words []string
	for key, value := range node.Labels {
		if !strings.HasPrefix(strings.TrimPrefix(key, "beta."), "kubernetes.io/") {
			words = append(words, key+"="+value)
		}
	}
	for _, taint := range node.Spec.Taints {
		words = append(words, taint.ToString())
	}
	slices.Sort(words)
	return strings.Join(words, " ")
}

// administer does what kubectl label and kubectl taint do with --overwrite.
func administer(node *core.Node, spec cluster.NodeSpec, remove bool) {
	for _, l := range spec.Labels {
		node.Labels[l.Key] = l.Value
		if remove {
			delete(node.Labels, l.Key)
		}
	}
	for _, t := range spec.Taints {
		taint := core.Taint{Key: t.Key, Value: t.Value, Effect: core.TaintEffect(t.Effect)}
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(other core.Taint) bool { return other.MatchTaint(&taint) })
		if !remove {
			node.Spec.Taints = append(node.Spec.Taints, taint)
		}
	}
}

func TestLabelsAndTaints(t *testing.T) {
	// In each step the node starts with these settings, or an administrator sets or unsets them.
	for _, row := range []struct {
		name  string
		steps []string
		want  string
	}{
		{"applied", []string{"start k=node"}, "k=node"},
		{"changed", []string{"start k=node", "start k=other"}, "k=other"},
		{"withdrawn", []string{"start k=node", "start"}, ""},
		{"another key is left alone", []string{"set j=admin", "start k=node", "start"}, "j=admin"},
		{"the administrator had the same", []string{"set k=same", "start k=same", "start"}, "k=same"},
		{"the setting covers the administrator's", []string{"set k=admin", "start k=node"}, "k=node"},
		{"which comes back", []string{"set k=admin", "start k=node", "start"}, "k=admin"},
		{"also after a change", []string{"set k=admin", "start k=node", "start k=other", "start"}, "k=admin"},
		{"also after another setting came and went", []string{"set k=same", "start k=same", "start k=same j=node", "start k=same", "start"}, "k=same"},
		{"but only once", []string{"set k=admin", "start k=node", "start", "unset k=admin", "start k=node", "start"}, ""},
		{"and not if it was removed since", []string{"set k=admin", "start k=node", "unset k=node", "start"}, ""},
		{"an edit outlasts a restart", []string{"start k=node", "set k=admin", "start k=node"}, "k=admin"},
		{"an edit outlasts another setting", []string{"start k=node", "set k=admin", "start k=node j=node"}, "j=node k=admin"},
		{"an edit outlasts the setting", []string{"start k=node", "set k=admin", "start"}, "k=admin"},
		{"a removal outlasts another setting", []string{"start k=node", "unset k=node", "start k=node j=node"}, "j=node"},
	} {
		for kind, suffix := range map[string]string{"label": "", "taint": ":NoSchedule"} {
			t.Run(kind+"/"+row.name, func(t *testing.T) {
				ofKind := func(words string) string {
					return strings.TrimSuffix(strings.ReplaceAll(words+" ", " ", suffix+" "), " ")
				}
				info := agentEntry(cluster.NodeSpec{})
				node := newNode(info)
				for _, step := range row.steps {
					verb, words, some := strings.Cut(step, " ")
					var spec cluster.NodeSpec
					if some {
						spec = specFrom(t, ofKind(words))
					}
					if verb == "start" {
						info.Node = &spec
					} else {
						administer(node, spec, verb == "unset")
					}
					node = withSpec(node, info)
					if !agrees(node, info) {
						t.Fatalf("after %q the Node would be written again and again", step)
					}
				}
				if got := strings.ReplaceAll(marks(node), ":NoSchedule", ""); got != row.want {
					t.Errorf("got %q, want %q", marks(node), row.want)
				}
			})
		}
	}
}

func TestTaintsOfOneKeyDifferByEffect(t *testing.T) {
	info := agentEntry(specFrom(t, "k=node:NoSchedule"))
	node := newNode(info)
	administer(node, specFrom(t, "k=node:NoExecute"), false)
	info.Node = &cluster.NodeSpec{}
	if got := marks(withSpec(node, info)); got != "k=node:NoExecute" {
		t.Errorf("got %s", got)
	}
}

func TestFirstReleasesAnnotation(t *testing.T) {
	const released = `{"arch":"amd64","labels":[{"key":"zone","value":"shed"}],"taints":[{"key":"edge","value":"yes","effect":"NoSchedule"}]}`
	spec := specFrom(t, "zone=shed edge=yes:NoSchedule")
	spec.Arch = "amd64"
	info := agentEntry(spec)
	node := newNode(info)
	// Servers of two builds would otherwise take turns to rewrite it.
	if got := node.Annotations["rove/declared"]; got != released {
		t.Errorf("got %s", got)
	}
	node.Annotations = map[string]string{"rove/declared": released}
	info.Node = &cluster.NodeSpec{Arch: "amd64"}
	if got := marks(withSpec(node, info)); got != "" {
		t.Errorf("what the node withdrew is still there: %s", got)
	}
}

func TestAgentHasNoSayInReservedLabels(t *testing.T) {
	const role = "node-role.kubernetes.io/worker"
	info := agentEntry(specFrom(t, "zone=shed node-role.kubernetes.io/control-plane=true"))
	node := newNode(info)
	if got := marks(node); got != "zone=shed" {
		t.Errorf("it asked for one, and has %s", got)
	}
	node.Labels[role] = "admin"
	node.Annotations[declaredAnnotation] = `{"labels":[{"key":"` + role + `","value":"admin"},{"key":"zone","value":"shed"}]}`
	node.Annotations[displacedAnnotation] = `{"labels":[{"key":"` + role + `","value":"agent"}]}`
	info.Node = &cluster.NodeSpec{}
	if got := marks(withSpec(node, info)); got != role+"=admin" {
		t.Errorf("its annotations named one, and it has %s", got)
	}
}
