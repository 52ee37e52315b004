package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// translation turns the nested documents of one file into entries.
type translation struct {
	entries []entry
	// shared is whether the document being read describes the whole cluster.
	shared bool
	kind   string
}

// A reader takes the value at a path in a document. It is never given a null.
type reader func(t *translation, path string, node *yaml.Node)

type fields map[string]reader

func (t *translation) faultf(node *yaml.Node, format string, args ...any) {
	t.entries = append(t.entries, entry{line: node.Line, err: fmt.Errorf(format, args...)})
}

func (t *translation) notef(node *yaml.Node, format string, args ...any) {
	t.entries = append(t.entries, entry{line: node.Line, note: fmt.Sprintf(format, args...)})
}

// set gives a setting values. Several fields may feed one: the same value then counts once.
func (t *translation) set(setting string, node *yaml.Node, texts ...string) {
	i := slices.IndexFunc(t.entries, func(e entry) bool { return e.key == setting })
	switch {
	case len(texts) == 0:
	case i < 0:
		t.entries = append(t.entries, entry{key: setting, line: node.Line, texts: texts, shared: t.shared, kind: t.kind})
	default:
		old := t.entries[i].texts
		t.entries[i].texts = slices.Concat(old, slices.DeleteFunc(texts, func(text string) bool { return slices.Contains(old, text) }))
	}
}

// child returns the value of a key, in any letter case, or nil.
func child(mapping *yaml.Node, key string) *yaml.Node {
	for pair := range slices.Chunk(mapping.Content, 2) {
		if mapping.Kind == yaml.MappingNode && strings.EqualFold(pair[0].Value, key) {
			return dealias(pair[1])
		}
	}
	return nil
}

// keys calls visit for each key of a mapping that is known and not null, under its usual name.
func (t *translation) keys(path string, node *yaml.Node, known []string, visit func(name, path string, value *yaml.Node)) {
	if node.Kind != yaml.MappingNode {
		t.faultf(node, "%s: expected fields, each as name: value", path)
		return
	}
	lines := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := pair[0], *dealias(pair[1])
		i, err := spelt(key.Value, known)
		if err != nil {
			t.faultf(key, "%s has no field %w", path, err)
			continue
		}
		name := known[i]
		if key.Value != name {
			t.notef(key, "%s is usually written %s", key.Value, name)
		}
		if line, repeated := lines[name]; repeated {
			t.faultf(key, "%s is also set on line %d: keep one", name, line)
		} else if lines[name], value.Line = key.Line, key.Line; !isNull(&value) {
			visit(name, path+"."+name, &value)
		}
	}
}

func object(parts ...fields) reader {
	all := fields{}
	for _, part := range parts {
		maps.Copy(all, part)
	}
	return func(t *translation, path string, node *yaml.Node) {
		t.keys(path, node, slices.Sorted(maps.Keys(all)), func(name, path string, value *yaml.Node) { all[name](t, path, value) })
	}
}

func each(item reader) reader {
	return func(t *translation, path string, node *yaml.Node) {
		if node.Kind != yaml.SequenceNode {
			item(t, path, node)
			return
		}
		for _, element := range node.Content {
			item(t, path, dealias(element))
		}
	}
}

// to makes a field a setting.
func to(setting string) reader { return through(setting, func(text string) string { return text }) }

// through is to, with each value converted. One that comes to nothing is dropped.
func through(setting string, convert func(string) string) reader {
	return func(t *translation, path string, node *yaml.Node) {
		texts, err := scalars(node)
		if err != nil {
			t.faultf(node, "%s: %w", path, err)
		}
		for i := range texts {
			texts[i] = convert(texts[i])
		}
		t.set(setting, node, slices.DeleteFunc(texts, func(text string) bool { return text == "" })...)
	}
}

// texts reads a mapping of scalars with these keys.
func (t *translation) texts(path string, node *yaml.Node, known ...string) map[string]string {
	found := map[string]string{}
	t.keys(path, node, known, func(name, path string, value *yaml.Node) {
		if found[name] = value.Value; value.Kind != yaml.ScalarNode {
			t.faultf(value, "%s: expected text", path)
		}
	})
	return found
}

// extraArgs reads a component's flags, as a map or as a list of names and values.
func extraArgs(setting string) reader {
	return func(t *translation, path string, node *yaml.Node) {
		var args []string
		switch node.Kind {
		case yaml.MappingNode:
			lines := map[string]int{}
			for pair := range slices.Chunk(node.Content, 2) {
				name, value := pair[0], dealias(pair[1])
				if line, repeated := lines[name.Value]; repeated {
					t.faultf(name, "%s is also set on line %d: keep one", name.Value, line)
				} else if value.Kind != yaml.ScalarNode {
					t.faultf(name, "%s.%s: expected text", path, name.Value)
				}
				if lines[name.Value] = name.Line; !isNull(value) {
					args = append(args, name.Value+"="+value.Value)
				}
			}
		default:
			each(func(t *translation, path string, item *yaml.Node) {
				arg := t.texts(path, item, "name", "value", "mergeMethod")
				if arg["mergeMethod"] != "" {
					t.faultf(item, "%s.mergeMethod: rove's own arguments are not kubeadm's: give the whole value", path)
				}
				if item.Kind == yaml.MappingNode {
					args = append(args, arg["name"]+"="+arg["value"])
				}
			})(t, path, node)
		}
		t.set(setting, node, args...)
	}
}

func isEmpty(node *yaml.Node) bool { return len(node.Content) == 0 && node.Value == "" }

// needless takes a field with a note.
func needless(why string) reader {
	return func(t *translation, path string, node *yaml.Node) {
		if !isEmpty(node) {
			t.notef(node, "rove has no need of %s: %s", path, why)
		}
	}
}

// unsupported refuses a field, unless it is empty or holds a value that is so anyway.
func unsupported(instead string, anyway ...string) reader {
	return func(t *translation, path string, node *yaml.Node) {
		if !isEmpty(node) && !slices.Contains(anyway, node.Value) {
			t.faultf(node, "%s: %s", path, instead)
		}
	}
}

func ignore(*translation, string, *yaml.Node) {}
