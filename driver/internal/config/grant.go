package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/memlock"
)

// Grant is a checked GrantConfig. A nil field was not set.
type Grant struct {
	Memlock    *memlock.Limit
	ExportEnv  []v1alpha1.Library
	Management []v1alpha1.ManagementNode
}

// ParseGrant reads the opaque parameters of a class or a claim.
func ParseGrant(data []byte) (Grant, error) {
	var document v1alpha1.GrantConfig
	found, err := Decode(data, v1alpha1.KindGrantConfig, &document, &document.TypeMeta)
	if err != nil {
		return Grant{}, err
	}
	if !found {
		return Grant{}, errors.New("the parameters are empty; give apiVersion and kind, or remove them")
	}

	var grant Grant
	if document.Memlock != "" {
		limit, err := memlock.Parse(document.Memlock)
		if err != nil {
			return Grant{}, fmt.Errorf("memlock: %w", err)
		}
		grant.Memlock = &limit
	}
	grant.ExportEnv, err = setOf("exportEnv", document.ExportEnv,
		v1alpha1.LibraryNCCL, v1alpha1.LibraryUCX, v1alpha1.LibraryNVSHMEM, v1alpha1.LibraryMooncake, v1alpha1.LibraryLibfabric)
	if err != nil {
		return Grant{}, err
	}
	grant.Management, err = setOf("management", document.Management, v1alpha1.ManagementUMAD, v1alpha1.ManagementISSM)
	return grant, err
}

// setOf returns the values in lower case, sorted and once each. Nil and empty stay distinct.
func setOf[T ~string](field string, values []T, known ...T) ([]T, error) {
	for i, value := range values {
		if values[i] = T(strings.ToLower(strings.TrimSpace(string(value)))); !slices.Contains(known, values[i]) {
			return nil, fmt.Errorf("%s[%d]: %.60q is not one of %v", field, i, value, known)
		}
	}
	slices.Sort(values)
	return slices.Compact(values), nil
}
