package main

import (
	"errors"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"maps"
	"slices"
	"strings"
)

type metric struct {
	name, kind, help string
	labels           []string
}

// metricTable reads the calls that describe a package's metrics. A scrape would not do,
// since it shows only the series that the machine has.
func metricTable(dir string) (string, error) {
	files, err := parsePackage(dir)
	if err != nil {
		return "", err
	}
	byName := map[string]metric{}
	for _, file := range files {
		for node := range ast.Preorder(file) {
			if call, ok := node.(*ast.CallExpr); ok {
				for _, m := range described(files, call) {
					if m.name == "" || m.help == "" || slices.Contains(m.labels, "") {
						return "", fmt.Errorf("%s: write the name, help and labels of %s as literals", dir,
							types.ExprString(call))
					}
					byName[m.name] = m
				}
			}
		}
	}
	if len(byName) == 0 {
		return "", errors.New("no call in " + dir + " describes a metric in a known way; adapt gendocs")
	}
	rows := table{{"Metric", "Type", "Labels", "Meaning"}}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		m := byName[name]
		rows.add(code("fabric_dra_"+name), strings.ToLower(m.kind), code(m.labels...), prose(m.help))
	}
	return rows.String(), nil
}

// described returns the metrics that a call describes, if any.
func described(files source, call *ast.CallExpr) []metric {
	function := types.ExprString(call.Fun)
	args := call.Args
	switch {
	case function == "s.gauge":
		return []metric{{literal(args[0]), "gauge", literal(args[1]), labelNames(args[3:])}}
	// With an ellipsis it is gauge's own call.
	case function == "s.add" && !call.Ellipsis.IsValid():
		kind := strings.TrimSuffix(strings.TrimPrefix(types.ExprString(args[0]), "prometheus."), "Value")
		if types.ExprString(args[1]) == "total.name" {
			return portTotals(files, kind, labelNames(args[4:]))
		}
		return []metric{{literal(args[1]), kind, literal(args[2]), labelNames(args[4:])}}
	case strings.HasPrefix(function, "prometheus.New") && len(args) > 0:
		if options, ok := args[0].(*ast.CompositeLit); ok {
			return []metric{fromOptions(options, args[1:])}
		}
	}
	return nil
}

// labelNames takes names and values in turn.
func labelNames(args []ast.Expr) (names []string) {
	for pair := range slices.Chunk(args, 2) {
		names = append(names, literal(pair[0]))
	}
	return names
}

func portTotals(files source, kind string, labels []string) (totals []metric) {
	for _, declaration := range files.declarations(token.VAR) {
		if spec := declaration.Specs[0].(*ast.ValueSpec); spec.Names[0].Name == "portTotals" {
			for _, row := range elements(spec.Values[0]) {
				totals = append(totals, metric{literal(elements(row)[0]), kind, literal(elements(row)[1]), labels})
			}
			return totals
		}
	}
	return []metric{{}}
}

// fromOptions reads the arguments of a constructor such as NewCounterVec.
func fromOptions(options *ast.CompositeLit, labelLists []ast.Expr) metric {
	m := metric{kind: strings.TrimSuffix(strings.TrimPrefix(types.ExprString(options.Type), "prometheus."), "Opts")}
	for _, element := range options.Elts {
		option := element.(*ast.KeyValueExpr)
		switch types.ExprString(option.Key) {
		case "Name":
			if prefixed, ok := option.Value.(*ast.BinaryExpr); ok {
				m.name = literal(prefixed.Y)
			}
		case "Help":
			m.help = literal(option.Value)
		}
	}
	for _, list := range labelLists {
		for _, label := range elements(list) {
			m.labels = append(m.labels, literal(label))
		}
	}
	return m
}

func elements(expression ast.Expr) []ast.Expr {
	if composite, ok := expression.(*ast.CompositeLit); ok {
		return composite.Elts
	}
	return nil
}
