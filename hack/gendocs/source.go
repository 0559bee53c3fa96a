package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"strconv"
	"strings"
)

// source is the files of a Go package, without its tests.
type source []*ast.File

func parsePackage(dir string) (source, error) {
	paths, err := filepath.Glob(filepath.Join(dir, "*.go"))
	if err != nil {
		return nil, err
	}
	var files source
	for _, path := range paths {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments|parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}

// declarations returns the top-level const, type or var declarations.
func (s source) declarations(keyword token.Token) (found []*ast.GenDecl) {
	for _, file := range s {
		for _, declaration := range file.Decls {
			if general, ok := declaration.(*ast.GenDecl); ok && general.Tok == keyword {
				found = append(found, general)
			}
		}
	}
	return found
}

// namedType returns nil if the package declares no such type.
func (s source) namedType(name string) (ast.Expr, comment) {
	for _, declaration := range s.declarations(token.TYPE) {
		if spec := declaration.Specs[0].(*ast.TypeSpec); spec.Name.Name == name {
			return spec.Type, readComment(declaration.Doc)
		}
	}
	return nil, comment{}
}

// comment is a doc comment, with controller-gen's markers apart from its text.
type comment struct {
	text    string
	markers map[string]string
}

func readComment(group *ast.CommentGroup) comment {
	c := comment{markers: map[string]string{}}
	for line := range strings.Lines(group.Text()) {
		if marker, found := strings.CutPrefix(line, "+"); found {
			name, value, _ := strings.Cut(strings.TrimSpace(marker), "=")
			c.markers[strings.TrimPrefix(name, "kubebuilder:validation:")] = value
		} else {
			c.text += line
		}
	}
	return c
}

// literal returns the value of a string literal, and "" for any other expression.
func literal(expression ast.Expr) string {
	if basic, ok := expression.(*ast.BasicLit); ok {
		text, _ := strconv.Unquote(basic.Value)
		return text
	}
	return ""
}
