package probe

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// variables returns the container's variables that start with prefix, by the rest of their names.
func variables(environ []string, prefix string) map[string]string {
	found := map[string]string{}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		if rest, has := strings.CutPrefix(name, prefix); has && value != "" {
			found[rest] = value
		}
	}
	return found
}

// grantedInEnv maps each granted ibdev to the identifier in the names of its variables.
func grantedInEnv(environ []string) map[string]string {
	identifiers := map[string]string{}
	for identifier, ibdev := range variables(environ, v1alpha1.DeviceEnvPrefix) {
		// A Service named fabric-device-x also makes variables with this prefix.
		if kind, _, _ := strings.Cut(identifier, "_"); slices.Contains([]string{"PCI", "GUID", "NET"}, kind) {
			identifiers[ibdev] = identifier
		}
	}
	return identifiers
}

// trafficOf returns what the adapter's class has set.
func trafficOf(environ []string, ibdev string) (traffic v1alpha1.Traffic) {
	// Most classes set nothing, and then there is no variable.
	_ = json.Unmarshal([]byte(variables(environ, v1alpha1.TrafficEnvPrefix)[grantedInEnv(environ)[ibdev]]), &traffic)
	return traffic
}

// quorum is a set of adapters, of which some number must work.
type quorum struct {
	needed int
	ibdevs []string
}

// groupQuorums returns what the granted groups with a minActive have promised.
func groupQuorums(environ []string) (quorums []quorum) {
	groups := variables(environ, v1alpha1.MinActiveEnvPrefix)
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		var needed int
		var list string
		if _, err := fmt.Sscanf(groups[name], "%d:%s", &needed, &list); err == nil && needed > 0 {
			quorums = append(quorums, quorum{needed, strings.Split(list, ",")})
		}
	}
	return quorums
}
