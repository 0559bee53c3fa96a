package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// explainType says in a manifest's words what the decoder says in Go's.
func explainType(err error) error {
	wrong, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return err
	}
	want, fix := "a mapping of names to values", ""
	switch kind := wrong.Type.Kind(); {
	case kind == reflect.String:
		want, fix = "text", "; put it in quotes"
	case kind == reflect.Bool:
		want = "true or false"
	case kind == reflect.Slice:
		want = "a list"
	case kind == reflect.Float64:
		want = "a number"
	case reflect.Zero(wrong.Type).CanInt():
		want = "a whole number"
	}
	// The path also has the Go names of embedded structs.
	path := slices.DeleteFunc(strings.Split(wrong.Field, "."), func(name string) bool {
		return name == "" || name[0] < 'a'
	})
	if len(path) == 0 {
		path = []string{"the document"}
	}
	return fmt.Errorf("%s: want %s, not a value of type %.60s%s", strings.Join(path, "."), want, wrong.Value, fix)
}

var costlyQuantity = regexp.MustCompile(`[eE][-+]?\d{3}|\d{64}`)

// IsCostlyQuantity is true for a text that must not reach the parser of quantities, which takes minutes for
// 1e-999999999.
func IsCostlyQuantity(text string) bool { return costlyQuantity.MatchString(text) }
