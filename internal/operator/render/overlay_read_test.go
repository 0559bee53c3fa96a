package render

import (
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// One that a later Kubernetes adds would reach the parser unchecked.
func TestEveryQuantityOfAPodIsChecked(t *testing.T) {
	var found int
	var walk func(reflect.Type, string)
	walk = func(kind reflect.Type, path string) {
		switch {
		case kind == reflect.TypeFor[resource.Quantity]():
			found++
			assert.Regexp(t, quantityPath, strings.TrimPrefix(path, "."))
		case kind.Kind() == reflect.Pointer:
			walk(kind.Elem(), path)
		case kind.Kind() == reflect.Slice:
			walk(kind.Elem(), path+"[0]")
		case kind.Kind() == reflect.Map:
			walk(kind.Elem(), path+".key")
		case kind.Kind() == reflect.Struct:
			for field := range kind.Fields() {
				if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); field.IsExported() {
					walk(field.Type, strings.TrimSuffix(path+"."+name, "."))
				}
			}
		}
	}
	walk(reflect.TypeFor[corev1.PodTemplateSpec](), "")
	assert.Greater(t, found, 10)
}
