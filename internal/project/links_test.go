package project

import (
	"cmp"
	"fmt"
	"io/fs"
	"iter"
	"net/url"
	"path"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	link         = regexp.MustCompile(`(?:\]\(|^\[[^\]^]+\]:\s+|\b(?:src|href)=")([^\s)"]+)`)
	codeSpan     = regexp.MustCompile("`[^`]*`")
	heading      = regexp.MustCompile(`^#+\s+(.*)`)
	notInAnchors = regexp.MustCompile(`[^\pL\pN _-]`)
)

// prose yields the numbered lines of a page that are outside its code blocks.
func prose(page []byte) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		fenced := false
		for i, line := range strings.Split(string(page), "\n") {
			if line = strings.TrimSpace(line); strings.HasPrefix(line, "```") {
				fenced = !fenced
			} else if !fenced && !yield(i+1, line) {
				return
			}
		}
	}
}

// anchors returns the fragments that GitHub gives to a page's headings.
func anchors(page []byte) map[string]bool {
	found := map[string]bool{}
	for _, line := range prose(page) {
		if title := heading.FindStringSubmatch(line); title != nil {
			slug := strings.ReplaceAll(notInAnchors.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-")
			anchor := slug
			for repeat := 1; found[anchor]; repeat++ {
				anchor = fmt.Sprint(slug, "-", repeat)
			}
			found[anchor] = true
		}
	}
	return found
}

func resolves(files fs.FS, from, target string) bool {
	u, err := url.Parse(target)
	if err != nil || u.IsAbs() {
		return err == nil
	}
	name := path.Join(path.Dir(from), cmp.Or(u.Path, path.Base(from)))
	if u.Fragment == "" || path.Ext(name) != ".md" {
		_, err := fs.Stat(files, name)
		return err == nil
	}
	page, err := fs.ReadFile(files, name)
	return err == nil && anchors(page)[u.Fragment]
}

func brokenLinks(t *testing.T, files fs.FS, name string) (broken []string) {
	page, err := fs.ReadFile(files, name)
	require.NoError(t, err)
	for number, line := range prose(page) {
		for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(line, ""), -1) {
			if !resolves(files, name, match[1]) {
				broken = append(broken, fmt.Sprintf("%s:%d: %s", name, number, match[1]))
			}
		}
	}
	return broken
}

func TestRelativeLinksResolve(t *testing.T) {
	for _, pattern := range []string{"*.md", "docs/*.md"} {
		pages, err := fs.Glob(checkout, pattern)
		require.NoError(t, err)
		assert.NotEmpty(t, pages, pattern)
		for _, name := range pages {
			for _, broken := range brokenLinks(t, checkout, name) {
				t.Error(broken, "leads nowhere")
			}
		}
	}
}

func TestBrokenLinksAreCaught(t *testing.T) {
	files := fstest.MapFS{
		"README.md": {Data: []byte("# Use `Retry.Budget`, twice\n## Limits\n## Limits")},
		"docs/page.md": {Data: []byte("# Top\n" +
			"[a](../README.md#use-retrybudget-twice) [b](#top) [c](../docs) [d](https://example.com/x) [e](../README.md#limits-1)\n" +
			"`f[0](x)`\n```go\ng[0](x)\n```\n" +
			"[`h`](gone.md) [i](../README.md#gone)\n" +
			"[j]: ../../outside.md\n")},
	}
	assert.Equal(t,
		[]string{"docs/page.md:7: gone.md", "docs/page.md:7: ../README.md#gone", "docs/page.md:8: ../../outside.md"},
		brokenLinks(t, files, "docs/page.md"))
}
