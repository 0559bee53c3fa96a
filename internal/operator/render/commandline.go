package render

import (
	"slices"
	"strconv"
	"strings"
)

// flagName returns the long flag that an argument is, as the engines spell it after reading it, or "".
func flagName(arg string) string {
	name, _, _ := strings.Cut(arg, "=")
	if !strings.HasPrefix(name, "--") {
		return ""
	}
	return strings.ReplaceAll(name[2:], "_", "-")
}

func hasFlag(args []string, name string) bool {
	return slices.ContainsFunc(args, func(arg string) bool { return flagName(arg) == name })
}

// flagNumber returns the last value of a flag, or unset if there is none from 0 to a million.
func flagNumber(args []string, name string, unset int64) int64 {
	for i, arg := range slices.Backward(args) {
		if flagName(arg) != name {
			continue
		}
		_, value, joined := strings.Cut(arg, "=")
		if !joined && i+1 < len(args) {
			value = args[i+1]
		}
		if n, err := strconv.ParseInt(value, 10, 64); err == nil && n >= 0 && n <= 1e6 {
			return n
		}
		break
	}
	return unset
}

// withoutFlags drops the named flags and their values.
func withoutFlags(args, names []string) (kept []string) {
	dropping := false
	for _, arg := range args {
		if strings.HasPrefix(arg, "-") {
			dropping = slices.Contains(names, flagName(arg))
		}
		if !dropping {
			kept = append(kept, arg)
		}
	}
	return kept
}

// defaultFlag adds a flag unless the user's own arguments have it: the routers refuse one that is given twice.
func (p *pod) defaultFlag(given []string, name string, value int64) {
	if !hasFlag(given, name) {
		p.addArgs("--"+name, strconv.FormatInt(value, 10))
	}
}
