// Package docs_test keeps the manual true: its links, its tasks and the option names in its migration tables.
package docs_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

const root = "../.."

// A page is a parsed Markdown file.
type page struct {
	source []byte
	tree   ast.Node
}

func parse(source string) page {
	parser := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser()
	return page{[]byte(source), parser.Parse(text.NewReader([]byte(source)))}
}

func read(t *testing.T, name string) page {
	t.Helper()
	source, err := os.ReadFile(filepath.Join(root, name))
	require.NoError(t, err)
	return parse(string(source))
}

// manual names README.md and every page under docs, with slashes and from the root.
func manual(t *testing.T) []string {
	t.Helper()
	project := os.DirFS(root)
	names, err := fs.Glob(project, "README.md")
	require.NoError(t, err)
	require.NoError(t, fs.WalkDir(project, "docs", func(name string, _ fs.DirEntry, err error) error {
		if filepath.Ext(name) == ".md" {
			names = append(names, name)
		}
		return err
	}))
	require.NotEmpty(t, names)
	return names
}

// all returns the nodes of one type below parent, in the order of the page.
func all[T ast.Node](parent ast.Node) []T {
	var found []T
	for child := parent.FirstChild(); child != nil; child = child.NextSibling() {
		if node, ok := child.(T); ok {
			found = append(found, node)
		}
		found = append(found, all[T](child)...)
	}
	return found
}

// plain returns a node's text without its markup.
func (p page) plain(node ast.Node) string {
	var plain []byte
	for _, part := range all[*ast.Text](node) {
		plain = append(plain, part.Value(p.source)...)
	}
	return string(plain)
}
