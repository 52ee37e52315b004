package config

import (
	"go/ast"
	"go/types"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
)

// TestHonouredSettingsAreRead finds the fields that each setting fills, and looks for code that reads one.
func TestHonouredSettingsAreRead(t *testing.T) {
	read := fieldsRead(t)
	for _, s := range Table {
		if s.Class == Honoured && !isRead(s, read) {
			t.Errorf("%s is declared honoured, and nothing reads it", s.Name)
		}
	}
	if isRead(Setting{field: toggle(func(c *Config) *bool { return &c.disablesFlannel })}, read) {
		t.Error("a field that only a check of the settings reads passes for honoured")
	}
}

func isRead(s Setting, read map[string]bool) bool {
	var c Config
	_, _ = s.store(&c, value{text: examples[s.Placeholder]})
	return slices.ContainsFunc(filled(reflect.ValueOf(c)), func(field string) bool { return read[field] })
}

// filled names the innermost fields that are set, as package.Type.Field.
func filled(v reflect.Value) (names []string) {
	groups := []string{"Runtime", "Snapshots", "S3", "Settings", "TLS", "Hardening"}
	for field, inner := range v.Fields() {
		if slices.Contains(groups, field.Type.Name()) {
			names = append(names, filled(inner)...)
		} else if !inner.IsZero() {
			names = append(names, v.Type().String()+"."+field.Name)
		}
	}
	return names
}

// fieldsRead names the fields that are used by functions of a running node, other than those that fill or
// check settings.
func fieldsRead(t *testing.T) map[string]bool {
	names, err := packages.Load(&packages.Config{Mode: packages.NeedName}, "rove/internal/...")
	if err != nil {
		t.Fatal(err)
	}
	var paths []string
	for _, p := range names {
		if !strings.Contains(p.PkgPath, "/upstream/") {
			paths = append(paths, p.PkgPath)
		}
	}
	loaded, err := packages.Load(&packages.Config{Mode: packages.LoadSyntax}, paths...)
	if err != nil || packages.PrintErrors(loaded) > 0 {
		t.Fatal("the code does not load: ", err)
	}
	read := map[string]bool{}
	for _, p := range loaded {
		for _, file := range p.Syntax {
			for _, declaration := range file.Decls {
				function, ok := declaration.(*ast.FuncDecl)
				if !ok || onlyChecks(p.Name, function) {
					continue
				}
				for node := range ast.Preorder(function) {
					if selector, ok := node.(*ast.SelectorExpr); ok && p.TypesInfo.Selections[selector] != nil {
						read[owner(p.TypesInfo.Selections[selector])+"."+selector.Sel.Name] = true
					}
				}
			}
		}
	}
	return read
}

func onlyChecks(pack string, function *ast.FuncDecl) bool {
	return pack == "config" && !function.Name.IsExported() || pack == "preflight" && strings.HasPrefix(strings.ToLower(function.Name.Name), "check") ||
		pack == "cluster" && slices.Contains([]string{"Validate", "WithDefaults", "Agrees", "byName"}, function.Name.Name)
}

// owner names the type that declares a selected field, which may be an embedded one.
func owner(selection *types.Selection) string {
	holder := selection.Recv()
	for step, index := range selection.Index() {
		if pointer, ok := holder.(*types.Pointer); ok {
			holder = pointer.Elem()
		}
		if fields, ok := holder.Underlying().(*types.Struct); ok && step < len(selection.Index())-1 {
			holder = fields.Field(index).Type()
		}
	}
	return types.TypeString(holder, (*types.Package).Name)
}
