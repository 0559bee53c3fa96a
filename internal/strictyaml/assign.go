package strictyaml

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

// ErrUnknownField is the one mistake after which the rest of a document is still what its author meant.
var ErrUnknownField = errors.New("unknown field")

// Parsing 1e-999999999 as a quantity takes minutes, and a long run of digits is slow too.
var costlyQuantity = regexp.MustCompile(`[eE][-+]?\d{3}|\d{64}`)

// assign stores what the YAML parser made of the field at path, and returns all that did not fit.
func assign(target reflect.Value, value any, path string) []error {
	_, decodesItself := reflect.TypeAssert[json.Unmarshaler](target.Addr())
	switch kind := target.Kind(); {
	case value == nil:
		return nil
	case target.Type() == reflect.TypeFor[resource.Quantity]() && costlyQuantity.MatchString(fmt.Sprint(value)):
		return mismatch(target, value, path)
	case decodesItself:
	case kind == reflect.Pointer:
		target.Set(reflect.New(target.Type().Elem()))
		return assign(target.Elem(), value, path)
	case kind == reflect.Struct:
		return assignStruct(target, value, path)
	case kind == reflect.Slice:
		return assignList(target, value, path)
	case kind == reflect.Map:
		return assignMap(target, value, path)
	case kind == reflect.Bool:
		value = olderBool(value)
	case kind == reflect.String:
		// Unlike a number, which may have lost its zeros, a bare true has one meaning as text.
		if truth, ok := value.(bool); ok {
			value = strconv.FormatBool(truth)
		}
	}
	encoded, err := json.Marshal(value)
	if err != nil || json.Unmarshal(encoded, target.Addr().Interface()) != nil {
		return mismatch(target, value, path)
	}
	return nil
}

func assignStruct(target reflect.Value, value any, path string) (mistakes []error) {
	given, ok := value.(map[string]any)
	if !ok {
		return mismatch(target, value, path)
	}
	fields := map[string]reflect.Value{}
	collectFields(target, fields)
	names := slices.Sorted(maps.Keys(fields))
	spellings := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(given)) {
		i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, key) })
		if i < 0 {
			mistakes = append(mistakes,
				fmt.Errorf("%w %.200q; the fields there are %s", ErrUnknownField, join(path, key), strings.Join(names, ", ")))
			continue
		}
		name := names[i]
		if earlier, twice := spellings[name]; twice {
			mistakes = append(mistakes, fmt.Errorf("%s: given twice, as %q and %q; keep one", join(path, name), earlier, key))
			continue
		}
		spellings[name] = key
		mistakes = append(mistakes, assign(fields[name], given[key], join(path, name))...)
	}
	return mistakes
}

func collectFields(object reflect.Value, fields map[string]reflect.Value) {
	for field, value := range object.Fields() {
		switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case name == "" && field.Anonymous:
			collectFields(value, fields)
		case name != "" && name != "-":
			fields[name] = value
		}
	}
}

func assignMap(target reflect.Value, value any, path string) (mistakes []error) {
	given, ok := value.(map[string]any)
	if !ok {
		return mismatch(target, value, path)
	}
	target.Set(reflect.MakeMap(target.Type()))
	for _, key := range slices.Sorted(maps.Keys(given)) {
		element := reflect.New(target.Type().Elem()).Elem()
		mistakes = append(mistakes, assign(element, given[key], fmt.Sprintf("%s[%.100q]", path, key))...)
		target.SetMapIndex(reflect.ValueOf(key).Convert(target.Type().Key()), element)
	}
	return mistakes
}

func assignList(target reflect.Value, value any, path string) (mistakes []error) {
	items, ok := value.([]any)
	if !ok {
		return mismatch(target, value, path)
	}
	target.Set(reflect.MakeSlice(target.Type(), len(items), len(items)))
	for i, item := range items {
		mistakes = append(mistakes, assign(target.Index(i), item, fmt.Sprintf("%s[%d]", path, i))...)
	}
	return mistakes
}

// olderBool takes the spellings of YAML 1.1, which Helm and kubectl accept, and quoted ones.
func olderBool(value any) any {
	switch text, _ := value.(string); strings.ToLower(text) {
	case "true", "yes", "on":
		return true
	case "false", "no", "off":
		return false
	}
	return value
}

func mismatch(target reflect.Value, value any, path string) []error {
	want := "a valid " + target.Type().Name()
	switch kind := target.Kind(); {
	case kind == reflect.Slice:
		want = "a list"
	case kind == reflect.Bool:
		want = "true or false"
	case kind == reflect.String:
		want = "text"
	case target.CanInt():
		want = "a whole number"
	case kind == reflect.Map, kind == reflect.Struct && !target.Addr().Type().Implements(reflect.TypeFor[json.Unmarshaler]()):
		want = "a mapping of names to values"
	}
	if path == "" {
		path = "the document"
	}
	fix := ""
	if number := reflect.ValueOf(value); target.Kind() == reflect.String && (number.CanInt() || number.CanFloat()) {
		fix = "; put it in quotes"
	}
	return []error{fmt.Errorf("%s: want %s, not %.60q%s", path, want, fmt.Sprint(value), fix)}
}

func join(path, name string) string {
	if path == "" {
		return name
	}
	return path + "." + name
}
