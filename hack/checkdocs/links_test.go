package checkdocs

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	codeSpan   = regexp.MustCompile("`[^`]*`")
	linkTarget = regexp.MustCompile(`(?:\]\(|^\[[^\]]+\]: +|(?:src|href)=")([^\s)"]+)`)
	absolute   = regexp.MustCompile(`^[a-z]+:`)
	heading    = regexp.MustCompile(`^#+ +(.*)`)
	notInSlug  = regexp.MustCompile(`[^\pL\pN _-]`)
)

// anchors are made from the headings as GitHub does.
func (p page) anchors() map[string]bool {
	anchors := map[string]bool{}
	for _, line := range p.lines {
		if match := heading.FindStringSubmatch(line.text); match != nil {
			slug := strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
			anchor := slug
			for n := 1; anchors[anchor]; n++ {
				anchor = fmt.Sprintf("%s-%d", slug, n)
			}
			anchors[anchor] = true
		}
	}
	return anchors
}

func (p page) brokenLinks(tree fs.FS) (broken []string) {
	for _, line := range p.lines {
		for _, match := range linkTarget.FindAllStringSubmatch(codeSpan.ReplaceAllString(line.text, ""), -1) {
			if target := match[1]; !absolute.MatchString(target) && !p.resolves(tree, target) {
				broken = append(broken, line.place+": "+target)
			}
		}
	}
	return broken
}

func (p page) resolves(tree fs.FS, target string) bool {
	file, anchor, hasAnchor := strings.Cut(target, "#")
	if file == "" {
		return p.anchors()[anchor]
	}
	file = path.Join(path.Dir(p.path), file)
	if !hasAnchor {
		_, err := fs.Stat(tree, file)
		return err == nil
	}
	text, err := fs.ReadFile(tree, file)
	if err != nil {
		return false
	}
	other, err := parsePage(file, string(text))
	return err == nil && other.anchors()[anchor]
}

func TestLinksResolve(t *testing.T) {
	for _, p := range readManual(t) {
		assert.Empty(t, p.brokenLinks(os.DirFS(checkout)))
	}
}

func TestABrokenLinkIsFound(t *testing.T) {
	tree := fstest.MapFS{"b.md": {Data: []byte("## The Pod's `env`\n## The Pod's `env`\n```sh\n# comment\n```\n")}}
	p, err := parsePage("docs/a.md", "# Own\n[x](#own) [`x`](../b.md) [x](../b.md#the-pods-env-1) [x](https://example.com) `[x](code)`\n"+
		"[x](#other) [x](b.md) [x](../b.md#comment)\n")
	require.NoError(t, err)
	assert.Equal(t, []string{"docs/a.md:3: #other", "docs/a.md:3: b.md", "docs/a.md:3: ../b.md#comment"}, p.brokenLinks(tree))
}
