package config

import (
	"context"
	"errors"
	"fmt"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/cel"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// Attributes are those of a published device.
type Attributes = map[resourceapi.QualifiedName]resourceapi.DeviceAttribute

// Selector is a CEL expression, compiled as the scheduler would.
type Selector struct{ compiled cel.CompilationResult }

// Matches evaluates the selector. Reading an attribute that the device lacks is an error.
func (s Selector) Matches(attributes Attributes) (bool, error) {
	// The cost limit bounds the evaluation, so there is nothing to cancel.
	matches, _, err := s.compiled.DeviceMatches(context.Background(), cel.Device{
		Driver: v1alpha1.DriverName, Attributes: attributes,
	})
	return matches, err
}

func compileSelector(expression string, complete Attributes) (Selector, error) {
	switch {
	case strings.TrimSpace(expression) == "":
		return Selector{}, errors.New(`it is empty; write a CEL expression, or "true" for every adapter`)
	case len(expression) > resourceapi.CELSelectorExpressionMaxLength:
		return Selector{}, fmt.Errorf("it is longer than the limit of %d bytes",
			resourceapi.CELSelectorExpressionMaxLength)
	}
	compiled := cel.GetCompiler(cel.Features{}).CompileCELExpression(expression, cel.Options{})
	if compiled.Error != nil {
		return Selector{}, compiled.Error
	}
	if compiled.MaxCost > resourceapi.CELSelectorExpressionMaxCost {
		return Selector{}, errors.New("it is too costly to evaluate; simplify it")
	}
	// Attribute names are not type-checked, so a misspelt one shows only in a trial.
	selector := Selector{compiled}
	if _, err := selector.Matches(complete); err != nil && strings.Contains(err.Error(), "no such") {
		return Selector{}, fmt.Errorf("it fails on an adapter that has every attribute: %w; check the names and types",
			err)
	}
	return selector, nil
}
