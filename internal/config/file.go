package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"

	"rove/internal/textfile"
)

// maxFileSize is far above any real file of settings.
const maxFileSize = 1 << 20

func readText(path string) (string, error) { return textfile.Read(path, maxFileSize) }

// filesOf returns the main file, if it exists, and its drop-ins in order.
func filesOf(main string, mustExist bool) (paths []string, err error) {
	dropIns, err := os.ReadDir(main + ".d")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if _, err := os.Lstat(main); !errors.Is(err, fs.ErrNotExist) || mustExist && dropIns == nil {
		paths = append(paths, main)
	}
	for _, entry := range dropIns {
		if ext := filepath.Ext(entry.Name()); ext == ".yaml" || ext == ".yml" {
			paths = append(paths, filepath.Join(main+".d", entry.Name()))
		}
	}
	return paths, nil
}

// entry is one key of a file.
type entry struct {
	key   string
	line  int
	texts []string
	err   error
}

// parseEntries reads the keys of every document in a file. Scalars are kept as they were written, and
// aliases are followed no deeper than a list, so none can expand without bound.
func parseEntries(text string) (entries []entry, err error) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return entries, nil
		} else if err != nil {
			return nil, errors.New(strings.TrimPrefix(err.Error(), "yaml: ") + suspect(text))
		}
		root := document.Content[0]
		if isNull(root) {
			continue
		}
		if root.Kind != yaml.MappingNode {
			return nil, fmt.Errorf("line %d: write each setting as name: value", root.Line)
		}
		for i := 0; i < len(root.Content); i += 2 {
			key := root.Content[i]
			texts, err := scalars(root.Content[i+1])
			entries = append(entries, entry{key.Value, key.Line, texts, err})
		}
	}
}

// suspect names what copying from a web page may have left in a file that does not parse.
func suspect(text string) string {
	for _, s := range []struct{ mark, what string }{
		{"```", "a Markdown fence: delete it"},
		{"\u00a0", "a no-break space: make it a plain one"},
		{"\t", "a tab: indent with spaces"},
	} {
		if before, _, found := strings.Cut(text, s.mark); found {
			return fmt.Sprintf("; line %d has %s", 1+strings.Count(before, "\n"), s.what)
		}
	}
	return ""
}

// maxItems bounds a list, so that aliases of a long one cannot multiply a file's size.
const maxItems = 1000

func scalars(node *yaml.Node) (texts []string, err error) {
	items := []*yaml.Node{node}
	if node = dealias(node); node.Kind == yaml.SequenceNode {
		items = node.Content
	}
	if len(items) > maxItems {
		return nil, fmt.Errorf("a list may have at most %d items", maxItems)
	}
	for _, item := range items {
		if item = dealias(item); item.Kind != yaml.ScalarNode {
			return nil, errors.New(`expected text or a list of text; put quotes around a value that has ": " in it`)
		}
		if !isNull(item) {
			texts = append(texts, item.Value)
		}
	}
	return texts, nil
}

func dealias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }
