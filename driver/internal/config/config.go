// Package config turns DriverConfig and GrantConfig documents into checked values.
package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/manifest"
)

// Decode reads one document of a kind, and reports whether data held any.
func Decode(data []byte, kind string, into any, meta *metav1.TypeMeta) (bool, error) {
	documents, err := manifest.Split(data)
	switch {
	case err != nil || len(documents) == 0:
		return false, err
	case len(documents) > 1:
		return false, fmt.Errorf("there are %d documents; keep one", len(documents))
	}
	unknown, err := manifest.Decode(documents[0], into)
	err = cmp.Or(err, cmp.Or(unknown...), checkKeys(data))
	switch {
	// Another kind explains an unknown field better than the field's name does.
	case meta.Kind != kind && (meta.Kind != "" || err == nil):
		return false, fmt.Errorf("kind: want %s, not %.60q", kind, meta.Kind)
	case err != nil:
		return false, err
	case meta.APIVersion != v1alpha1.APIVersion:
		return false, fmt.Errorf("apiVersion: want %s, not %.60q", v1alpha1.APIVersion, meta.APIVersion)
	}
	return true, nil
}

// checkKeys refuses a key that is given twice. Kubernetes' reader keeps the last, which would drop a list of
// exclusions.
func checkKeys(data []byte) error {
	// Decode has found those of JSON, as a tenant's GrantConfig is, and at a cost that does not grow with their square.
	if json.Valid(data) {
		return nil
	}
	decoder := yaml.NewDecoder(manifest.Text(data))
	for {
		if err := decoder.Decode(new(any)); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
