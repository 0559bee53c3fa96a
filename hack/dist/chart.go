package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"

	"github.com/fabric-dra/fabric-dra/internal/version"
)

const manifestHeader = `# fabric-dra %s: the chart with its default values, in the namespace kube-system.
# "kubectl delete -f" of this file also deletes the CRDs, and with them every
# KVCacheBackend and ModelDeployment.
`

// writeChart packages the chart with the release's image, and renders the plain manifest from the package.
func (r release) writeChart(ctx context.Context) error {
	chart := filepath.Join(r.scratch, "fabric-dra")
	if err := os.CopyFS(chart, os.DirFS(r.cache.Chart())); err != nil {
		return err
	}
	if err := r.setImage(filepath.Join(chart, "values.yaml")); err != nil {
		return err
	}
	if _, err := r.cache.Helm(ctx, "", "package", chart, "--destination", r.out); err != nil {
		return err
	}

	base := filepath.Join(r.out, "fabric-dra-"+version.Release)
	manifest, err := r.cache.Helm(ctx, "", "template", "fabric-dra", base+".tgz",
		"--namespace=kube-system", "--no-hooks")
	if err != nil {
		return err
	}
	manifest = regexp.MustCompile(`(?m)^ +app\.kubernetes\.io/managed-by: Helm\n`).ReplaceAll(manifest, nil)
	return os.WriteFile(base+".yaml", append(fmt.Appendf(nil, manifestHeader, tagged), manifest...), 0o644)
}

// setImage edits the file as text, to keep the comments that `helm show values` prints.
func (r release) setImage(valuesFile string) error {
	values, err := os.ReadFile(valuesFile)
	if err != nil {
		return err
	}
	for key, value := range map[string]string{"repository": r.repository(), "tag": r.image.TagStr()} {
		line := regexp.MustCompile(`(?m)^  ` + key + `: .*$`)
		if len(line.FindAll(values, -1)) != 1 {
			return errors.New("the chart's values.yaml must have one line for image." + key + ", and no other like it")
		}
		values = line.ReplaceAllLiteral(values, []byte("  "+key+": "+strconv.Quote(value)))
	}
	return os.WriteFile(valuesFile, values, 0o644)
}
