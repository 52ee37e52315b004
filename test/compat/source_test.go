package compat

import (
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"maps"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"
)

var record = flag.String("record", "", "record the source of this release, which is unpacked in bin/release")

// outputs has the type that each command prints as JSON, under each name that it has had.
var outputs = map[string][]string{
	"rove status -o json":            {"report.Status", "control.Status"},
	"rove token create -o json":      {"adminapi.NewToken", "control.NewToken"},
	"rove token list -o json":        {"adminapi.TokenEntry", "control.TokenEntry"},
	"rove snapshot list -o json":     {"report.Snapshot", "control.Snapshot"},
	"rove certificate check -o json": {"credentials.Held"},
	"rove doctor -o json":            {"report.Diagnosis", "doctor.Report"},
}

// declarations are those of rove's packages, by package and name: "health.Code".
type declarations map[string]types.Object

// declaredIn reads the compiled form of the commands of the tree at dir, and of all that they import.
func declaredIn(dir string) (declarations, error) {
	list := exec.Command("go", "list", "-C", dir, "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}", "./internal/cli")
	list.Stderr = os.Stderr
	output, err := list.Output()
	if err != nil {
		return nil, err
	}
	files := map[string]string{}
	for line := range strings.Lines(string(output)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		files[path] = file
	}
	reader := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(files[path]) })
	all := declarations{}
	for path := range files {
		if !strings.HasPrefix(path, "rove/") {
			continue
		}
		pkg, err := reader.Import(path)
		if err != nil {
			return nil, err
		}
		for _, name := range pkg.Scope().Names() {
			all[pkg.Name()+"."+name] = pkg.Scope().Lookup(name)
		}
	}
	return all, nil
}

// keys returns a fact for each key that a type may have in JSON, and for each constant that a key may hold,
// such as a condition's code.
func (d declarations) keys(path string, t types.Type) (facts []string) {
	if named, ok := t.(*types.Named); ok && !strings.HasPrefix(named.Obj().Pkg().Path(), "rove/") {
		return []string{fmt.Sprintf("key %s is a %s", path, named)}
	}
	switch shape := t.Underlying().(type) {
	case *types.Pointer:
		return d.keys(path, shape.Elem())
	case *types.Slice:
		return d.keys(path+"[]", shape.Elem())
	case *types.Map:
		return d.keys(path+".*", shape.Elem())
	case *types.Struct:
		for i := range shape.NumFields() {
			field := shape.Field(i)
			key, _, _ := strings.Cut(reflect.StructTag(shape.Tag(i)).Get("json"), ",")
			if key == "" && field.Embedded() {
				facts = append(facts, d.keys(path, field.Type())...)
			} else if key != "" && key != "-" {
				facts = append(facts, d.keys(path+"."+key, field.Type())...)
			}
		}
		return facts
	case *types.Basic:
		if shape.Info()&types.IsNumeric != 0 {
			return []string{"key " + path + " is a number"}
		}
	}
	return append(d.constants(path, t), fmt.Sprintf("key %s is a %s", path, t.Underlying()))
}

func (d declarations) constants(path string, t types.Type) (facts []string) {
	if _, named := t.(*types.Named); !named {
		return nil
	}
	for _, object := range d {
		if constant, ok := object.(*types.Const); ok && types.Identical(constant.Type(), t) {
			facts = append(facts, fmt.Sprintf("key %s may be %s", path, constant.Val()))
		}
	}
	return facts
}

// output describes what a command prints, or each item of that if it is a list.
func (d declarations) output(t *testing.T, line string) Call {
	t.Helper()
	for _, name := range outputs[line] {
		if object := d[name]; object != nil {
			return Call{Line: line, Facts: slices.Sorted(slices.Values(d.keys("", object.Type())))}
		}
	}
	t.Fatalf("the type that %s prints is none of %v: add its new name", line, outputs[line])
	return Call{}
}

func TestReleasedKeysAndCodesRemain(t *testing.T) {
	if *record != "" {
		recordSource(t, *record)
		return
	}
	t.Parallel()
	now, err := declaredIn("../..")
	if err != nil {
		t.Fatal(err)
	}
	for _, release := range Releases() {
		for _, recorded := range load(t, release, Source) {
			if err := recorded.Keeps(now.output(t, recorded.Line)); err != nil {
				t.Errorf("since %s: %v", release, err)
			}
		}
	}
}

func recordSource(t *testing.T, release string) {
	released, err := declaredIn("../../bin/release/" + release)
	if err != nil {
		t.Fatal(err)
	}
	var calls []Call
	for _, line := range slices.Sorted(maps.Keys(outputs)) {
		calls = append(calls, released.output(t, line))
	}
	if err := os.WriteFile(Path(release, Source), Format(calls), 0o644); err != nil {
		t.Fatal(err)
	}
}
