package render

import (
	"regexp"
	"slices"
	"strings"
)

// flagUse is a flag on a command line, with the arguments up to the next one.
type flagUse struct {
	// name has hyphens for underscores. It is empty for the arguments before the first flag.
	name   string
	values []string
	// args are as they were written.
	args []string
}

var (
	// vLLM also takes --flag.key for a part of a flag's JSON.
	longFlag = regexp.MustCompile(`(?s)^--([A-Za-z][-\w]*)($|[=. ].*)`)
	// The leader's gflags take one hyphen as well as two.
	leaderFlag = regexp.MustCompile(`(?s)^--?([A-Za-z][-\w]*)($|[= ].*)`)
)

func parseFlags(program string, args []string) []flagUse {
	syntax, flags := longFlag, []flagUse{{}}
	if program == Leader {
		syntax = leaderFlag
	}
	for _, arg := range args {
		match := syntax.FindStringSubmatch(arg)
		if rest, short := strings.CutPrefix(arg, "-D"); short && program == Member {
			match = []string{arg, "define", rest}
		}
		switch last := &flags[len(flags)-1]; {
		case match != nil:
			flag := flagUse{name: strings.ReplaceAll(match[1], "_", "-"), args: []string{arg}}
			if match[2] != "" {
				flag.values = []string{strings.TrimPrefix(match[2], "=")}
			}
			flags = append(flags, flag)
		case strings.HasPrefix(arg, "-"):
			// A short flag, such as -tp, or a negative number.
			flags = append(flags, flagUse{args: []string{arg}})
		default:
			last.values = append(last.values, arg)
			last.args = append(last.args, arg)
		}
	}
	return flags
}

// reservedFlags are those that may only repeat what the operator passes, given as ours. The others are defaults,
// or mean nothing to this program.
func reservedFlags(program string, ours map[string][]string) []string {
	wherePassed := func(names ...string) []string {
		return slices.DeleteFunc(names, func(name string) bool { return ours[name] == nil })
	}
	switch program {
	case Leader:
		return []string{"rpc-port", "port", "metrics-port", "config-path", "flagfile"}
	case Member:
		return []string{"port", "config", "define"}
	case Router:
		return append(wherePassed("kv-connector"), "host", "port", "service-discovery", "service-discovery-namespace",
			"service-discovery-port", "prefill-selector", "decode-selector", "selector", "worker-urls",
			"prefill", "decode")
	}

	store := []string{"hicache-storage-backend", "hicache-storage-backend-extra-config"}
	reserved := slices.Concat([]string{"model", "host", "port"}, wherePassed(append(slices.Clone(store), "model-path",
		"revision", "kv-cache-dtype", "kv-transfer-config", "disaggregation-transfer-backend",
		"disaggregation-bootstrap-port")...))
	if ours["kv-transfer-config"] != nil {
		// It replaces vLLM's connector.
		reserved = append(reserved, "kv-offloading-backend")
	}
	if ours["nnodes"] != nil {
		reserved = slices.Concat(reserved, vLLMSpanning().reserved, sgLangSpanning().reserved,
			[]string{"nnodes", "node-rank"})
	}
	if isSGLang := ours["model-path"] != nil; isSGLang {
		reserved = append(reserved, "disaggregation-mode")
	}
	if mode := ours["disaggregation-mode"]; mode != nil {
		reserved = append(reserved, "disaggregation-ib-device")
		if slices.Contains(mode, "decode") {
			// Its blocks would lack the prefix that keeps models apart.
			reserved = append(reserved, store...)
		}
	}
	return reserved
}

// meantFlag returns the reserved flag that a program would take name for, or "". All but the leader take any start of
// one.
func meantFlag(program, name string, reserved []string) string {
	if slices.Contains(reserved, name) {
		return name
	}
	i := slices.IndexFunc(reserved, func(flag string) bool { return strings.HasPrefix(flag, name) })
	if i < 0 || name == "" || program == Leader {
		return ""
	}
	return reserved[i]
}

// checkArgs returns the user's arguments as they go into the container: all of them, but for a router's that
// repeat the operator's. The routers refuse a flag that comes twice.
func (a *adjustment) checkArgs(given []string) (args []string) {
	main, ours := a.ours.Spec.Containers[0], map[string][]string{}
	for _, flag := range parseFlags(main.Name, main.Args) {
		ours[flag.name] = append([]string{}, flag.values...)
	}
	if main.Name == Leader {
		// Its old name.
		ours["port"] = ours["rpc-port"]
	}
	reserved := reservedFlags(main.Name, ours)
	escaped := make([]string, len(given))
	// These hold the cache's prefix, which is filled in later. Nothing can be a copy of them.
	delete(ours, "kv-transfer-config")
	delete(ours, "hicache-storage-backend-extra-config")
	for i, arg := range given {
		escaped[i] = literal(arg)
	}

	for _, flag := range parseFlags(main.Name, escaped) {
		switch name := meantFlag(main.Name, flag.name, reserved); {
		case name == "",
			name == "define" && a.leavesMemberSettings(flag.values),
			name == "host" && main.Name == Engine && slices.Equal(flag.values, []string{"::"}):
			args = append(args, flag.args...)
		case ours[name] == nil || !slices.Equal(flag.values, ours[name]):
			a.addf(a.at+".args", "the flag %s %s", printable(flag.name), undoesSpec)
		case main.Name != Router:
			args = append(args, flag.args...)
		}
	}
	return args
}

// leavesMemberSettings says whether a member's -D key=value, which beats the variables, leaves the operator's as they
// are.
func (a *adjustment) leavesMemberSettings(values []string) bool {
	key, value, _ := strings.Cut(strings.Join(values, " "), "=")
	key = strings.TrimSpace(key)
	switch key {
	case "local_hostname", "device_name", "global_segment_size", "local_buffer_size":
		return false
	}
	name := map[string]string{
		"protocol":              "MOONCAKE_PROTOCOL",
		"master_server_address": "MOONCAKE_MASTER",
		"metadata_server":       "MOONCAKE_TE_META_DATA_SERVER",
	}[key]
	ours := variableNamed(a.ours.Spec.Containers[0].Env, name)
	return ours == nil || ours.Value == value
}
