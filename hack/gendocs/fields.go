package main

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/types"
	"maps"
	"reflect"
	"strings"
)

// fieldTable lists a kind's fields by their paths. It names Kubernetes' own types, and does not enter them.
func fieldTable(api source, kind string) (string, error) {
	definition, _ := api.namedType(kind)
	root, ok := definition.(*ast.StructType)
	if !ok {
		return "", fmt.Errorf("the API has no struct %s", kind)
	}
	w := fieldWalk{api, table{{"Field", "Type", "Meaning"}}}
	w.addFields("", root)
	return w.rows.String(), nil
}

type fieldWalk struct {
	api  source
	rows table
}

func (w *fieldWalk) addFields(prefix string, parent *ast.StructType) {
	for _, field := range parent.Fields.List {
		name, options, _ := strings.Cut(reflect.StructTag(literal(field.Tag)).Get("json"), ",")
		t := w.resolve(field.Type)
		doc := readComment(field.Doc)
		if len(field.Names) == 0 {
			if t.fields != nil {
				w.addFields(prefix, t.fields)
			}
			continue
		}
		path := prefix + name + t.list
		maps.Copy(t.markers, doc.markers)
		facts := append([]string{t.name}, bounds(t.markers)...)
		if _, optional := t.markers["optional"]; !optional && options == "" && !strings.HasPrefix(path, "status") {
			facts = append(facts, "required")
		}
		w.rows.add(code(path), strings.Join(facts, "; "), cmp.Or(meaning(field.Names[0].Name, doc.text), t.meaning))
		if t.fields != nil {
			w.addFields(path+".", t.fields)
		}
	}
}

// fieldType is a Go type as the author of a manifest sees it.
type fieldType struct {
	name, meaning string
	// list is "[]" for a list of such values.
	list    string
	markers map[string]string
	// fields is set for a struct of this API.
	fields *ast.StructType
}

func (w *fieldWalk) resolve(expression ast.Expr) fieldType {
	t := fieldType{markers: map[string]string{}}
	switch e := expression.(type) {
	case *ast.StarExpr:
		return w.resolve(e.X)
	case *ast.ArrayType:
		t = w.resolve(e.Elt)
		t.list = "[]"
	case *ast.StructType:
		t.name, t.fields = "object", e
	case *ast.MapType:
		t.name = "map"
	case *ast.SelectorExpr:
		t.name = cmp.Or(map[string]string{
			"RawMessage": "object", "RawExtension": "object", "Quantity": "quantity",
		}[e.Sel.Name], "Kubernetes' "+e.Sel.Name)
	default:
		name := types.ExprString(e)
		definition, doc := w.api.namedType(name)
		if definition == nil {
			t.name = strings.TrimRight(name, "0123456789")
			break
		}
		t = w.resolve(definition)
		t.meaning = meaning(name, doc.text)
		t.markers = doc.markers
	}
	return t
}

// bounds puts into words what the API server enforces, but for patterns and lengths.
func bounds(markers map[string]string) (words []string) {
	if values := markers["Enum"]; values != "" {
		words = append(words, code(strings.Split(strings.ReplaceAll(values, `"`, ""), ";")...))
	}
	if most := markers["Maximum"]; most != "" {
		words = append(words, markers["Minimum"]+" to "+most)
	}
	if most := markers["MaxItems"]; most != "" {
		words = append(words, cmp.Or(markers["MinItems"], "0")+" to "+most+" items")
	}
	return words
}
