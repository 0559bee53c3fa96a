package hook

import (
	"slices"
	"strings"
)

const (
	neededFlag    = "--needs-nri="
	deliveredFlag = "--nri-delivered="
)

// Grant names a request of a claim. No field of a Pod can add a hook, so unlike a variable or an
// annotation, a hook's arguments prove what its container was given.
type Grant struct{ Claim, Request string }

// Args returns the command line that demands the grant's delivery by NRI.
func (g Grant) Args() []string { return []string{Name, neededFlag + g.Claim + "/" + g.Request} }

// Receipt returns the command line that NRI adds with the delivery. It does nothing by itself.
func (g Grant) Receipt() []string { return []string{Name, deliveredFlag + g.Claim + "/" + g.Request} }

// Hooks is what a container's hooks say together.
type Hooks struct {
	Memlocks          []Memlock
	Needed, Delivered []Grant
}

// Parse passes over the command lines of other programs, and over bad ones, which fail when they are run.
func Parse(lines [][]string) (h Hooks) {
	grant := func(text string) Grant {
		claim, request, _ := strings.Cut(text, "/")
		return Grant{claim, request}
	}
	for _, line := range lines {
		if len(line) != 2 || line[0] != Name {
			continue
		}
		if text, found := strings.CutPrefix(line[1], neededFlag); found {
			h.Needed = append(h.Needed, grant(text))
		} else if text, found := strings.CutPrefix(line[1], deliveredFlag); found {
			h.Delivered = append(h.Delivered, grant(text))
		} else if m, err := parseArgs(line[1:]); err == nil {
			h.Memlocks = append(h.Memlocks, m)
		}
	}
	return h
}

// Memlock returns the limit that the hooks will set, unless there is none or it depends on the runtime's own.
func (h Hooks) Memlock() (bytes uint64, known bool) {
	bytes = combine(0, h.Memlocks)
	return bytes, len(h.Memlocks) > 0 && bytes == combine(Unlimited, h.Memlocks)
}

// Undelivered returns the grants that still need NRI.
func (h Hooks) Undelivered() []Grant {
	return slices.DeleteFunc(slices.Clone(h.Needed), func(g Grant) bool { return slices.Contains(h.Delivered, g) })
}
