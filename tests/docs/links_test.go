package docs_test

import (
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/yuin/goldmark/ast"
)

func TestLinksResolve(t *testing.T) {
	for _, name := range manual(t) {
		t.Run(name, func(t *testing.T) { assert.Empty(t, brokenLinks(t, name, read(t, name))) })
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	p := parse("# A `b_c`.d\n# Twice\n# Twice\n" +
		"[ok](#a-b_cd) [ok](#twice-1) [ok](reference/vm.md#disksfrom) [ok](../tests) [ok](https://example.org/x) `[code](no.md)`\n" +
		"[bad](#twice-2) [bad](no.md) [bad](reference/vm.md#no) ![bad](no.png)")
	assert.Equal(t, []string{"#twice-2", "no.md", "reference/vm.md#no", "no.png"}, brokenLinks(t, "docs/page.md", p))
}

func brokenLinks(t *testing.T, name string, p page) []string {
	t.Helper()
	var links []string
	for _, link := range all[*ast.Link](p.tree) {
		links = append(links, string(link.Destination))
	}
	for _, image := range all[*ast.Image](p.tree) {
		links = append(links, string(image.Destination))
	}
	return slices.DeleteFunc(links, func(link string) bool {
		to, err := url.Parse(link)
		if err != nil || to.IsAbs() {
			return err == nil
		}
		if to.Path == "" {
			return slices.Contains(p.anchors(), to.Fragment)
		}
		target := path.Join(path.Dir(name), to.Path)
		if _, err := os.Stat(filepath.Join(root, target)); err != nil {
			return false
		}
		return to.Fragment == "" || path.Ext(target) != ".md" || slices.Contains(read(t, target).anchors(), to.Fragment)
	})
}

var notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)

// anchors names the headings as GitHub does. goldmark's own IDs differ: they turn _ into -.
func (p page) anchors() []string {
	var anchors []string
	seen := map[string]int{}
	for _, heading := range all[*ast.Heading](p.tree) {
		anchor := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(p.plain(heading)), ""), " ", "-")
		if seen[anchor]++; seen[anchor] > 1 {
			anchor = fmt.Sprintf("%s-%d", anchor, seen[anchor]-1)
		}
		anchors = append(anchors, anchor)
	}
	return anchors
}
