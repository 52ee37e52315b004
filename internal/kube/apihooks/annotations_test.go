package apihooks

import "testing"

func TestAKubeletLeavesRovesAnnotationsAlone(t *testing.T) {
	type annotations = map[string]string
	before := annotations{"rove/displaced": "a", "other": "a"}
	for name, test := range map[string]struct {
		after   annotations
		refused bool
	}{
		"no change":          {before, false},
		"another annotation": {annotations{"rove/displaced": "a", "other": "b", "more": "b"}, false},
		"changed":            {annotations{"rove/displaced": "b"}, true},
		"added":              {annotations{"rove/displaced": "a", "rove/declared": "b"}, true},
		"deleted":            {nil, true},
	} {
		if err := CheckNodeAnnotations([]string{"system:nodes", "system:authenticated"}, before, test.after); (err != nil) != test.refused {
			t.Errorf("%s, by a kubelet: %v", name, err)
		}
		if err := CheckNodeAnnotations([]string{"system:masters"}, before, test.after); err != nil {
			t.Errorf("%s, by a server: %v", name, err)
		}
	}
}
