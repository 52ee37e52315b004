package config

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// fileSuffix turns a secret's name into its twin's.
const fileSuffix = "-file"

// Name is one of the names that a setting goes by.
type Name struct {
	Setting *Setting
	Text    string
	// IsPath marks the -file twin of a secret.
	IsPath bool
}

// Names returns every name of every setting.
func Names() (names []Name) {
	for i := range Table {
		s := &Table[i]
		names = append(names, Name{s, s.Name, false})
		if s.Alias != "" {
			names = append(names, Name{s, s.Alias, false})
		}
		if s.Shape == Hidden {
			names = append(names, Name{s, s.Name + fileSuffix, true})
		}
	}
	return names
}

// Lookup finds a setting by a name in any letter case, with _ for -.
func Lookup(written string) (Name, error) {
	names := Names()
	texts := make([]string, len(names))
	for i, name := range names {
		texts[i] = name.Text
	}
	i, err := spelt(written, texts)
	if err != nil {
		return Name{}, fmt.Errorf("rove has no setting %w", err)
	}
	return names[i], nil
}

// spelt finds a word among those known, however its case, dashes and underscores are written. The error quotes
// the word, and names the nearest.
func spelt(written string, known []string) (int, error) {
	plain := func(word string) string { return strings.ToLower(strings.NewReplacer("-", "", "_", "").Replace(word)) }
	want := plain(written)
	nearest, distance := "", len(want)/2+1
	for i, word := range known {
		have := plain(word)
		if have == want {
			return i, nil
		}
		if len(want) > 2*len(have) {
			continue
		}
		if d := levenshtein.ComputeDistance(want, have); d < distance {
			nearest, distance = word, d
		}
	}
	if nearest == "" {
		return 0, fmt.Errorf("%.40q", written)
	}
	return 0, fmt.Errorf("%.40q; the nearest is %s", written, nearest)
}

// k3sVariable is the variable that k3s reads this name from, or empty.
func (n Name) k3sVariable() string {
	switch {
	case n.Setting.K3s == "" || n.Text == n.Setting.Alias:
		return ""
	case n.IsPath:
		return n.Setting.K3s + "_FILE"
	}
	return n.Setting.K3s
}

const variablePrefix = "ROVE_"

func variable(name string) string {
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}
