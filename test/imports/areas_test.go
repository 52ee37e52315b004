package imports

import (
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"
)

// areas are the folders of internal. Each may import only those before it.
var areas = []string{"base", "cluster", "host", "config", "mesh", "kube", "store", "builtin", "node", "cli", "upstream"}

const internal = "rove/internal/"

// rank is the place of a package's area, or -1 if it is in none.
func rank(pkg string) int {
	area, _, _ := strings.Cut(strings.TrimPrefix(pkg, internal), "/")
	return slices.Index(areas, area)
}

// packages returns what each package under internal imports from there, in its code and its tests.
func packages(t *testing.T) map[string][]string {
	t.Helper()
	const format = `{{.ImportPath}} {{join .Imports " "}} {{join .TestImports " "}} {{join .XTestImports " "}}`
	output, err := exec.Command("go", "list", "-f", format, internal+"...").Output()
	if err != nil {
		t.Fatal(err)
	}
	imports := map[string][]string{}
	for line := range strings.Lines(string(output)) {
		fields := strings.Fields(line)
		imports[fields[0]] = slices.DeleteFunc(fields[1:], func(pkg string) bool { return !strings.HasPrefix(pkg, internal) })
	}
	return imports
}

func TestAreasImportOnlyEarlierOnes(t *testing.T) {
	for pkg, imports := range packages(t) {
		if rank(pkg) < 0 {
			t.Errorf("%s is in none of the areas %v", pkg, areas)
		}
		for _, imported := range imports {
			if rank(imported) > rank(pkg) {
				t.Errorf("%s imports %s, whose area comes later", pkg, imported)
			}
		}
	}
}

// listed returns the packages in the first column of an area's table.
func listed(page, area string) (names []string) {
	_, section, _ := strings.Cut(page, "\n### `"+area+"`")
	section, _, _ = strings.Cut(section, "\n#")
	for line := range strings.Lines(section) {
		if row, isRow := strings.CutPrefix(line, "| `"); isRow {
			cell, _, _ := strings.Cut(row, "` |")
			names = append(names, strings.Split(cell, "`, `")...)
		}
	}
	return names
}

func TestArchitectureListsEachAreasPackages(t *testing.T) {
	page, err := os.ReadFile("../../docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	exist := map[int][]string{}
	for pkg := range packages(t) {
		exist[rank(pkg)] = append(exist[rank(pkg)], path.Base(pkg))
	}
	for i, area := range areas {
		got := slices.Sorted(slices.Values(listed(string(page), area)))
		want := slices.Sorted(slices.Values(exist[i]))
		if !slices.Equal(got, want) {
			t.Errorf("under %s, docs/architecture.md lists\n%v, and there are\n%v", area, got, want)
		}
	}
}
