package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"rove/internal/base/fsutil"
	"rove/internal/cluster"
)

// maxFileSize is far above any real file of settings.
const maxFileSize = 1 << 20

func readText(path string) (string, error) { return fsutil.ReadText(path, maxFileSize) }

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

// entry is one key of a file. With no key, it is only a fault or a note about a line.
type entry struct {
	key   string
	line  int
	texts []string
	err   error
	note  string
	// role, if set, is the only one that the file can be for.
	role cluster.Role
	// shared marks a key that describes the whole cluster, which an agent may be given too.
	shared bool
	// kind is that of the document which the key was translated from, if it was.
	kind string
	// endpoint, with no key, is kubeadm's controlPlaneEndpoint.
	endpoint Seed
}

// parseEntries reads the keys of every document in a file, kubeadm's included. Scalars are kept as they were written.
func parseEntries(text string) (entries []entry, err error) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	var kubeadm translation
	for budget := maxNodes; ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return append(entries, kubeadm.entries...), nil
		} else if err != nil {
			return nil, errors.New(strings.TrimPrefix(err.Error(), "yaml: ") + suspect(text))
		}
		root := document.Content[0]
		switch err := inspect(root, &budget); {
		case err != nil:
			return nil, err
		case isNull(root):
		case root.Kind != yaml.MappingNode:
			return nil, fmt.Errorf("line %d: write each setting as name: value%s", root.Line, suspect(text))
		case child(root, "kind") != nil:
			kubeadm.document(root)
		default:
			for pair := range slices.Chunk(root.Content, 2) {
				texts, err := scalars(pair[1])
				entries = append(entries, entry{key: pair[0].Value, line: pair[0].Line, texts: texts, err: err})
			}
		}
	}
}

// maxNodes bounds what a file may come to once its aliases are followed.
const maxNodes = 50_000

// inspect refuses a document that expands without bound, or that an editor has put typography into.
func inspect(node *yaml.Node, budget *int) error {
	if *budget -= 1 + len(node.Value)/100; *budget < 0 {
		return errors.New("it holds, or its aliases expand to, far more than any settings need")
	}
	for _, s := range suspects[2:] {
		if node.Kind == yaml.ScalarNode && node.Style == 0 && strings.ContainsAny(node.Value, s.marks) {
			return fmt.Errorf("line %d has %s", node.Line, s.what)
		}
	}
	children := node.Content
	if node.Kind == yaml.AliasNode {
		children = []*yaml.Node{node.Alias}
	}
	for _, c := range children {
		if err := inspect(c, budget); err != nil {
			return err
		}
	}
	return nil
}

// suspects are what web pages and word processors leave in a file. All but the first two are faults in any
// text that is not in quotes.
var suspects = []struct{ marks, what string }{
	{"`", "a Markdown fence: delete it"},
	{"\t", "a tab: indent with spaces"},
	{"\u00a0\u202f\u3000", "a no-break space: make it a plain one"},
	{"\u200b\u200c\u200d\u200e\u2060\ufeff\x1a", "an invisible character: type the line again"},
	{"“”„‘’", "curly quotes: make them straight"},
	{"–—−", "a typographic dash: make it a plain one"},
}

// suspect names the likely cause in a file that does not parse.
func suspect(text string) string {
	for _, s := range suspects {
		for number, line := range strings.Split(text, "\n") {
			if line, _, _ = strings.Cut(line, "#"); strings.ContainsAny(line, s.marks) {
				return fmt.Sprintf("; line %d has %s", number+1, s.what)
			}
		}
	}
	return ""
}

// maxItems bounds a list.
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
