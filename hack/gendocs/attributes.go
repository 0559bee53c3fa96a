package main

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/token"
	"strings"
)

// attributeTables has a table for each block of Attribute constants, under the block's comment.
func attributeTables(api source) (string, error) {
	var sections []string
	for _, block := range api.declarations(token.CONST) {
		rows := table{{"Attribute", "Value"}}
		for _, spec := range block.Specs {
			constant := spec.(*ast.ValueSpec)
			name := constant.Names[0].Name
			if !strings.HasPrefix(name, "Attribute") {
				continue
			}
			if constant.Doc == nil {
				return "", fmt.Errorf("the constant %s has no comment; say what its value is", name)
			}
			rows.add(code(literal(constant.Values[0])), meaning(name, constant.Doc.Text()))
		}
		if len(rows) > 1 {
			sections = append(sections, fmt.Sprintf("%s:\n\n%s", cmp.Or(prose(block.Doc.Text()), "Others"), rows))
		}
	}
	return strings.Join(sections, "\n"), nil
}
