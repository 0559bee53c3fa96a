package devicerule

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// Table lists a node's majors, each with its name and number.
type Table []Major

// ParseTable reads /proc/devices.
func ParseTable(text string) (table Table) {
	var kind string
	for line := range strings.Lines(text) {
		first, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		if number, err := strconv.ParseInt(first, 10, 64); err == nil {
			table = append(table, Major{kind, name, number})
		} else if first != "" {
			kind = strings.ToLower(first[:1]) // "Character devices:" or "Block devices:"
		}
	}
	return table
}

// numbers returns several for a name such as sd.
func (t Table) numbers(m Major) (numbers []int64) {
	if m.Name == "" {
		return []int64{m.Number}
	}
	for _, known := range t {
		if known.Type == m.Type && known.Name == m.Name {
			numbers = append(numbers, known.Number)
		}
	}
	return numbers
}

// The fixed major of the first verbs and management nodes; further ones get dynamic majors.
const rdmaMajor = 231

// Resolve gives rules their numbers. It refuses those that would open one of the nodes in
// reserved or an RDMA major, since that would get round allocation.
func (t Table) Resolve(rules, reserved []Rule) ([]Rule, error) {
	var resolved []Rule
	for _, rule := range rules {
		numbers := t.numbers(rule.Major)
		if len(numbers) == 0 {
			return nil, fmt.Errorf("cgroup rule %q: this node's /proc/devices has no major of that type and name; "+
				"load its module, or correct the name", rule)
		}
		for _, number := range numbers {
			r := Rule{Major{Type: rule.Type, Number: number}, rule.Minor, rule.Access}
			opens := func(node Rule) bool { return node.Major == r.Major && (r.Minor == Any || r.Minor == node.Minor) }
			if t.isRDMA(r.Major) || slices.ContainsFunc(reserved, opens) {
				return nil,
					fmt.Errorf("cgroup rule %q would open RDMA devices that were not allocated; remove it, "+
						"and claim them", rule)
			}
			resolved = append(resolved, r)
		}
	}
	return resolved, nil
}

func (t Table) isRDMA(m Major) bool {
	return m.Type == "c" && (m.Number == rdmaMajor || m.Number == v1alpha1.FakeMajor ||
		slices.ContainsFunc(t, func(known Major) bool {
			return known.Type == "c" && known.Number == m.Number && strings.HasPrefix(known.Name, "infiniband")
		}))
}

// Permit fails unless each resolved rule's major is among the allowed. A wildcard there allows every major of its type.
func (t Table) Permit(resolved []Rule, allowed []Major) error {
	for _, rule := range resolved {
		if !slices.ContainsFunc(allowed, func(m Major) bool {
			return m.Type == rule.Type && (m.Number == Any || slices.Contains(t.numbers(m), rule.Number))
		}) {
			return fmt.Errorf("cgroup rule %q: this node does not allow that major; "+
				"add %q to the DriverConfig's ceiling.deviceMajors", rule, rule.Major)
		}
	}
	return nil
}
