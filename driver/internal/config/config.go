// Package config turns DriverConfig and GrantConfig documents into checked values.
package config

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/strictyaml"
)

// Decode reads one document of a kind, and reports whether data held any.
func Decode(data []byte, kind string, into any, meta *metav1.TypeMeta) (bool, error) {
	found, err := strictyaml.Unmarshal(data, into)
	switch {
	// Another kind explains an unknown field better than the field's name does.
	case meta.Kind != "" && !strings.EqualFold(meta.Kind, kind), err == nil && found && meta.Kind == "":
		return false, fmt.Errorf("kind: want %s, not %.60q", kind, meta.Kind)
	case err != nil || !found:
		return false, err
	case !strings.EqualFold(meta.APIVersion, v1alpha1.APIVersion):
		return false, fmt.Errorf("apiVersion: want %s, not %.60q", v1alpha1.APIVersion, meta.APIVersion)
	}
	return true, nil
}
