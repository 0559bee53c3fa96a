// Package manifest reads YAML and JSON as kubectl and the API server do, with their libraries.
package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/json"
)

// MaxBytes is the size of the largest input.
const MaxBytes = 1 << 20

// ReadFile reads at most one byte more than Split takes, so that no file is too large to refuse.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, MaxBytes+1))
}

// Text reads UTF-8, or UTF-16 with a byte order mark.
func Text(data []byte) io.Reader {
	return transform.NewReader(bytes.NewReader(data), unicode.BOMOverride(unicode.UTF8.NewDecoder()))
}

// Split returns each document that is not empty, as JSON.
func Split(data []byte) (documents [][]byte, err error) {
	if len(data) > MaxBytes {
		return nil, fmt.Errorf("it is larger than the limit of %d KiB", MaxBytes>>10)
	}
	decoder := yaml.NewYAMLOrJSONDecoder(Text(data), 4096)
	for {
		var document runtime.RawExtension
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil:
			return nil, fmt.Errorf("document %d, whose lines count from its start: %w", len(documents)+1, err)
		case len(document.Raw) > 0:
			documents = append(documents, document.Raw)
		}
	}
}

// Decode reads a JSON document into a struct. With unknown fields, the rest is read all the same.
func Decode(document []byte, into any) (unknown []error, err error) {
	unknown, err = json.UnmarshalStrict(document, into)
	if err != nil {
		return nil, explainType(err)
	}
	for i, mistake := range unknown {
		fix := "correct it, or remove it"
		if field, ok := errors.AsType[json.FieldError](mistake); ok {
			name := field.FieldPath()[strings.LastIndex(field.FieldPath(), ".")+1:]
			if right := spelling(reflect.TypeOf(into), name, map[reflect.Type]bool{}); right != "" {
				fix = fmt.Sprintf("letter case matters, so write %q", right)
			}
		}
		unknown[i] = fmt.Errorf("%.200w; %s", mistake, fix)
	}
	return unknown, nil
}

// spelling finds a field, at any depth of a type, whose name differs from one only in letter case.
func spelling(t reflect.Type, name string, seen map[reflect.Type]bool) string {
	switch kind := t.Kind(); {
	case seen[t]:
	case kind == reflect.Pointer, kind == reflect.Slice, kind == reflect.Map:
		return spelling(t.Elem(), name, seen)
	case kind == reflect.Struct:
		seen[t] = true
		for field := range t.Fields() {
			own, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if own != name && strings.EqualFold(own, name) {
				return own
			}
			if below := spelling(field.Type, name, seen); below != "" {
				return below
			}
		}
	}
	return ""
}
