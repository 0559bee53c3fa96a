package main

import "strings"

// table is a Markdown table, whose first row is its head.
type table [][]string

func (t *table) add(cells ...string) { *t = append(*t, cells) }

func (t table) String() string {
	var out strings.Builder
	for i, row := range t {
		for _, cell := range row {
			out.WriteString("| " + strings.ReplaceAll(cell, "|", `\|`) + " ")
		}
		out.WriteString("|\n")
		if i == 0 {
			out.WriteString(strings.Repeat("|---", len(row)) + "|\n")
		}
	}
	return out.String()
}

func code(words ...string) string {
	if len(words) == 0 {
		return ""
	}
	return "`" + strings.Join(words, "`, `") + "`"
}

// prose puts a comment on one line, and keeps Markdown from taking its text for markup.
func prose(comment string) string {
	parts := strings.Split(strings.Join(strings.Fields(comment), " "), "`")
	for i := 0; i < len(parts); i += 2 {
		parts[i] = strings.NewReplacer("*", `\*`, "<", `\<`).Replace(parts[i])
	}
	return strings.TrimSuffix(strings.Join(parts, "`"), ".")
}

// meaning drops the Go name that a doc comment starts with, which users do not see.
func meaning(name, comment string) string {
	text := prose(comment)
	for _, start := range []string{name + " is ", name + " are ", name + " "} {
		if rest, found := strings.CutPrefix(text, start); found {
			return strings.ToUpper(rest[:1]) + rest[1:]
		}
	}
	return text
}
