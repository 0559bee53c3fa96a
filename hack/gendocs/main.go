// Command gendocs rewrites the tables of docs/reference from their sources. It reads the
// sources as text, so it compiles none of the product.
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
)

func main() {
	api, err := parsePackage("api/v1alpha1")
	if err != nil {
		log.Fatal(err)
	}
	fieldsOf := func(kind string) func() (string, error) {
		return func() (string, error) { return fieldTable(api, kind) }
	}
	metricsOf := func(dir string) func() (string, error) {
		return func() (string, error) { return metricTable(dir) }
	}
	err = errors.Join(
		rewrite("attributes.md", "attributes", func() (string, error) { return attributeTables(api) }),
		rewrite("configs.md", "DriverConfig", fieldsOf("DriverConfig")),
		rewrite("configs.md", "GrantConfig", fieldsOf("GrantConfig")),
		rewrite("crds.md", "KVCacheBackend", fieldsOf("KVCacheBackend")),
		rewrite("crds.md", "ModelDeployment", fieldsOf("ModelDeployment")),
		rewrite("values.md", "values", func() (string, error) { return valueTable("deployments/helm/fabric-dra") }),
		rewrite("metrics.md", "the driver's metrics", metricsOf("driver/internal/metrics")),
		rewrite("metrics.md", "the operator's metrics", metricsOf("internal/operator")),
	)
	if err != nil {
		log.Fatal(err)
	}
}

// rewrite replaces one marked region of a page, and keeps the prose around it.
func rewrite(page, region string, generate func() (string, error)) error {
	path := filepath.Join("docs", "reference", page)
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	begin := "<!-- `make generate` writes " + region + " here. -->\n"
	end := "<!-- End of " + region + ". -->\n"
	before, rest, _ := strings.Cut(string(text), begin)
	_, after, found := strings.Cut(rest, end)
	if !found {
		return fmt.Errorf("%s: it lacks the lines %q and %q; put them back", path, begin, end)
	}
	content, err := generate()
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return os.WriteFile(path, []byte(before+begin+"\n"+content+"\n"+end+after), 0o644)
}
