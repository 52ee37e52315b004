package cluster

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	kubelet "k8s.io/kubelet/pkg/apis"
)

// NodeSpec is what a node asks its Node object to say.
type NodeSpec struct {
	Arch   string  `json:"arch"`
	Labels []Label `json:"labels,omitempty"`
	Taints []Taint `json:"taints,omitempty"`

	InternalNames []string `json:"internalNames,omitempty"`
	ExternalNames []string `json:"externalNames,omitempty"`
	// InCloud leaves the Node's addresses to an outside cloud controller.
	InCloud    bool   `json:"inCloud,omitempty"`
	ProviderID string `json:"providerID,omitempty"`
	// Runtimes are the RuntimeClasses that the node can run.
	Runtimes []string `json:"runtimes,omitempty"`
	// Capacity is for a new Node, until the kubelet has reported its own.
	Capacity Capacity `json:"capacity,omitzero"`
}

// Capacity is the size of a machine. Memory and Storage are in bytes.
type Capacity struct {
	CPUs    int64 `json:"cpus"`
	Memory  int64 `json:"memory"`
	Storage int64 `json:"storage"`
}

// Label is a Node's label.
type Label struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// ParseLabel reads key=value.
func ParseLabel(text string) (Label, error) {
	key, value, ok := strings.Cut(text, "=")
	if !ok {
		return Label{}, errors.New("write a label as key=value")
	}
	l := Label{key, value}
	return l, l.Validate()
}

func (l Label) String() string { return l.Key + "=" + l.Value }

// Validate reports why Kubernetes would not take the label.
func (l Label) Validate() error {
	if faults := append(validation.IsQualifiedName(l.Key), validation.IsValidLabelValue(l.Value)...); len(faults) > 0 {
		return errors.New(faults[0])
	}
	return nil
}

// Reserved reports whether the label is one that Kubernetes keeps a node from giving itself, because
// workloads are steered by it.
func (l Label) Reserved() bool {
	domain, _, qualified := strings.Cut(l.Key, "/")
	domain = "." + domain
	return qualified && (strings.HasSuffix(domain, ".kubernetes.io") || strings.HasSuffix(domain, ".k8s.io")) && !kubelet.IsKubeletLabel(l.Key)
}

// Taint is a Node's taint.
type Taint struct {
	Label
	Effect string `json:"effect"`
}

var effects = []string{"NoSchedule", "PreferNoSchedule", "NoExecute"}

// ParseTaint reads key[=value]:effect.
func ParseTaint(text string) (Taint, error) {
	pair, effect, _ := strings.Cut(text, ":")
	key, value, _ := strings.Cut(pair, "=")
	t := Taint{Label{key, value}, effect}
	return t, t.Validate()
}

// Validate reports why Kubernetes would not take the taint.
func (t Taint) Validate() error {
	if !slices.Contains(effects, t.Effect) {
		return fmt.Errorf("write a taint as key=value:effect, where the effect is one of %s", strings.Join(effects, ", "))
	}
	return t.Label.Validate()
}

func (t Taint) String() string { return strings.TrimSuffix(t.Label.String(), "=") + ":" + t.Effect }
