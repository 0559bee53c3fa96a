package main

import (
	"fmt"
	"slices"
	"strings"
)

// flags maps a flag to the arguments that follow it.
type flags map[string][]string

// parseFlags refuses a flag that is not known, and an argument that belongs to none.
func parseFlags(args []string, known ...string) (flags, error) {
	parsed, current := flags{}, ""
	for _, arg := range args {
		name, isFlag := strings.CutPrefix(arg, "--")
		if !isFlag && current != "" {
			parsed[current] = append(parsed[current], arg)
			continue
		}
		name, value, hasValue := strings.Cut(name, "=")
		if !isFlag || !slices.Contains(known, name) {
			return nil, fmt.Errorf("unrecognized argument %q", arg)
		}
		current, parsed[name] = name, nil
		if hasValue {
			parsed[name] = []string{value}
		}
	}
	return parsed, nil
}

func (f flags) has(name string) bool {
	_, given := f[name]
	return given
}

func (f flags) or(name, unset string) string {
	if len(f[name]) == 0 {
		return unset
	}
	return f[name][0]
}
