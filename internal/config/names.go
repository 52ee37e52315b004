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
	want := strings.ToLower(strings.ReplaceAll(written, "_", "-"))
	nearest, distance := "", len(want)/2+1
	for _, name := range Names() {
		if name.Text == want {
			return name, nil
		}
		if len(want) > 2*len(name.Text) {
			continue
		}
		if d := levenshtein.ComputeDistance(want, name.Text); d < distance {
			nearest, distance = name.Text, d
		}
	}
	if nearest == "" {
		return Name{}, fmt.Errorf("rove has no setting %.40q", written)
	}
	return Name{}, fmt.Errorf("rove has no setting %.40q; the nearest is %s", written, nearest)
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
