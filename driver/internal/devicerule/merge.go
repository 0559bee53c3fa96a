package devicerule

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// Merge joins the resolved rules of several owners, in order of type, major and minor. Those three
// are a rule's key; a wildcard is a key of its own, and does not own the numbers under it.
func Merge(byOwner map[string][]Rule) ([]Rule, error) {
	type owned struct {
		rule  Rule
		owner string
	}
	var all []owned
	for _, owner := range slices.Sorted(maps.Keys(byOwner)) {
		for _, rule := range byOwner[owner] {
			all = append(all, owned{rule, owner})
		}
	}
	slices.SortStableFunc(all, func(a, b owned) int { return compareKeys(a.rule, b.rule) })
	var merged []Rule
	for i, this := range all {
		switch earlier := all[max(i-1, 0)]; {
		case i == 0 || compareKeys(earlier.rule, this.rule) != 0:
			merged = append(merged, this.rule)
		case earlier.rule != this.rule:
			return nil, fmt.Errorf("cgroup rule %q of %s conflicts with %q of %s; give both the same access, "+
				"or name only one in the container",
				earlier.rule, earlier.owner, this.rule, this.owner)
		}
	}
	return merged, nil
}

func compareKeys(a, b Rule) int {
	return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Number, b.Number), cmp.Compare(a.Minor, b.Minor))
}
