package suite

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var (
	step   = regexp.MustCompile("(?s)```sh\n(.*?)```(?:\n\n```text\n(.*?)```)?")
	export = regexp.MustCompile(`(?m)^export .*\n`)
	// In what a page shows, these stand for any of their kind.
	variable = regexp.MustCompile(`…| +|[0-9]+(\.[0-9]+)*`)
)

// Follow runs the shell blocks of a page of the manual, in the checkout. Changes are pairs of a text in them and what
// takes its place. A block with output below it is run until it prints each of those lines, whatever its exit status.
func (c *Cluster) Follow(t *testing.T, page string, changes ...string) {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(c.Checkout, "docs", page))
	require.NoError(t, err)
	for pair := range slices.Chunk(changes, 2) {
		require.Contains(t, string(content), pair[0], page)
	}
	steps := step.FindAllStringSubmatch(string(content), -1)
	require.NotEmpty(t, steps, "%s has no command", page)
	prelude := fmt.Sprintf("set -euo pipefail\nPATH=%q:%q:$PATH\n", filepath.Dir(c.kubectl), filepath.Dir(c.helm))
	change := strings.NewReplacer(changes...).Replace
	for _, s := range steps {
		script := change(s[1])
		shown := change(s[2])
		Await(t, page+": "+script, func(ctx context.Context) error {
			cmd := c.command(ctx, "bash", "-c", prelude+script)
			cmd.Dir = c.Checkout
			out, err := cmd.CombinedOutput()
			if err != nil && shown == "" {
				return fmt.Errorf("%w: %s, and %w", err, out, errHopeless)
			}
			return lacksLine(string(out), shown)
		})
		prelude += strings.Join(export.FindAllString(script, -1), "")
	}
}

func lacksLine(out, shown string) error {
	for line := range strings.Lines(shown) {
		line = strings.TrimSuffix(line, "\n")
		var pattern []string
		literals := variable.Split(line, -1)
		variables := append(variable.FindAllString(line, -1), "")
		for i, literal := range literals {
			pattern = append(pattern, regexp.QuoteMeta(literal))
			switch v := variables[i]; {
			case v == "…":
				pattern = append(pattern, ".*")
			case strings.HasPrefix(v, " "):
				pattern = append(pattern, " +")
			case v == "":
			// A version is told from a measurement by its two points.
			case strings.Count(v, ".") == 2 && strings.HasPrefix(v, "0."):
				pattern = append(pattern, regexp.QuoteMeta(v))
			default:
				pattern = append(pattern, `[0-9.]+`)
			}
		}
		if !regexp.MustCompile("(?m)^" + strings.Join(pattern, "") + " *$").MatchString(out) {
			return fmt.Errorf("no line is like %q in:\n%s", line, out)
		}
	}
	return nil
}
