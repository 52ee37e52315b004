package config

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Saved returns the drop-in at path with what flags and variables gave written into it, so that a start with
// neither comes to the same. It holds secrets.
func (r Resolved) Saved(path string) ([]byte, error) {
	saved := map[string][]string{}
	text, err := readText(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	before, err := parseEntries(text)
	if err != nil {
		return nil, err
	}
	for _, e := range before {
		name, _ := Lookup(strings.TrimSuffix(e.key, "+"))
		if key, _ := r.given(name.Setting); key == "" {
			saved[e.key] = e.texts
		}
	}
	for s := range r.chosen {
		if key, texts := r.given(s); key != "" {
			saved[key] = texts
		}
	}
	var document yaml.Node
	if err := document.Encode(saved); err != nil {
		return nil, err
	}
	for i, node := range document.Content {
		if len(node.Content) == 1 {
			document.Content[i] = node.Content[0]
		}
	}
	document.HeadComment = "Written by rove install."
	return yaml.Marshal(&document)
}

// given returns the key and the values that stand for what no file gave a setting.
func (r Resolved) given(s *Setting) (key string, texts []string) {
	for _, v := range r.chosen[s].values {
		if v.layer == fileLayer {
			continue
		}
		if key = s.Name; v.isPath {
			key += fileSuffix
		} else if s.repeats() && v.layer == flagLayer {
			key += "+"
		}
		if v.isPath || s.Placeholder == "PATH" {
			v.text, _ = filepath.Abs(v.text)
		}
		texts = append(texts, v.text)
	}
	return key, texts
}
