// Package checkdocs tests the manual: that its links resolve, and that its YAML and the examples are accepted.
package checkdocs

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const checkout = "../.."

// excerpt is a piece of a file, with the place to name if it is wrong.
type excerpt struct{ place, text string }

type block struct {
	excerpt

	language string
}

// page is a Markdown file, with its fenced blocks apart from the other lines.
type page struct {
	path   string
	lines  []excerpt
	blocks []block
}

var fence = regexp.MustCompile("^([ >]*)(```+|~~~+) *(\\w*)")

func parsePage(name, text string) (page, error) {
	p := page{path: name}
	var indent, marker string
	for i, line := range strings.Split(text, "\n") {
		place := fmt.Sprintf("%s:%d", name, i+1)
		match := fence.FindStringSubmatch(line)
		switch {
		case marker == "" && match != nil:
			indent, marker = match[1], match[2]
			p.blocks = append(p.blocks, block{excerpt{place: place}, strings.ToLower(match[3])})
		case marker == "":
			p.lines = append(p.lines, excerpt{place, line})
		case match != nil && strings.HasPrefix(match[2], marker) && match[3] == "":
			marker = ""
		default:
			p.blocks[len(p.blocks)-1].text += strings.TrimPrefix(line, indent) + "\n"
		}
	}
	if marker != "" {
		return p, fmt.Errorf("%s: the block never ends; close it", p.blocks[len(p.blocks)-1].place)
	}
	return p, nil
}

var manifestLine = regexp.MustCompile(`(?m)^\s*apiVersion:`)

// yamlBlocks refuses a block that could hide YAML from the check.
func (p page) yamlBlocks() (found []excerpt, err error) {
	for _, b := range p.blocks {
		switch {
		case b.language == "yaml" || b.language == "yml":
			found = append(found, b.excerpt)
		case b.language == "":
			return nil, fmt.Errorf("%s: the block names no language; write yaml, or text if it is not that", b.place)
		case manifestLine.MatchString(b.text):
			return nil, fmt.Errorf("%s: the %s block holds a manifest; move that to a yaml block", b.place, b.language)
		}
	}
	return found, nil
}

// readFiles returns every file at or below the roots.
func readFiles(t *testing.T, roots ...string) (files []excerpt) {
	t.Helper()
	tree := os.DirFS(checkout)
	for _, root := range roots {
		require.NoError(t, fs.WalkDir(tree, root, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			text, err := fs.ReadFile(tree, name)
			files = append(files, excerpt{name, string(text)})
			return err
		}))
	}
	return files
}

func readManual(t *testing.T) (pages []page) {
	t.Helper()
	for _, file := range readFiles(t, "README.md", "CONTRIBUTING.md", "docs") {
		if path.Ext(file.place) == ".md" {
			p, err := parsePage(file.place, file.text)
			require.NoError(t, err)
			pages = append(pages, p)
		}
	}
	return pages
}

func TestNoBlockEscapesTheCheck(t *testing.T) {
	yamlOf := func(text string) ([]excerpt, error) {
		p, err := parsePage("a.md", text)
		if err != nil {
			return nil, err
		}
		return p.yamlBlocks()
	}
	found, err := yamlOf("```sh\nls\n```\n1. Then:\n\n   ```YAML\n   a:\n     b: 1\n   ```\n~~~yml\nc: 2\n~~~\n")
	require.NoError(t, err)
	assert.Equal(t, []excerpt{{"a.md:6", "a:\n  b: 1\n"}, {"a.md:10", "c: 2\n"}}, found)

	for text, want := range map[string]string{
		"```yaml\na: 1\n":  "never ends",
		"```\na: 1\n```\n": "names no language",
		"```sh\nkubectl apply -f - <<EOF\napiVersion: v1\nEOF\n```\n": "holds a manifest",
	} {
		_, err := yamlOf(text)
		assert.ErrorContains(t, err, want)
	}
}
