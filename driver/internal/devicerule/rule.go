// Package devicerule reads, checks and merges device cgroup rules in Docker's syntax, such as "c 238:* rwm".
package devicerule

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Any is a wildcard's number.
const Any = -1

// The kernel's device numbers have 12 and 20 bits.
const maxMajor, maxMinor = 1<<12 - 1, 1<<20 - 1

// Major is a kind of device.
type Major struct {
	// Type is "c" or "b".
	Type string
	// Name is the major's name in /proc/devices; Number counts only without it.
	Name   string
	Number int64
}

// Rule allows access to devices.
type Rule struct {
	Major

	Minor int64
	// Access is a part of "rwm", in that order.
	Access string
}

func formatNumber(n int64) string {
	if n == Any {
		return "*"
	}
	return strconv.FormatInt(n, 10)
}

func (m Major) String() string {
	if m.Name != "" {
		return m.Type + " " + m.Name
	}
	return m.Type + " " + formatNumber(m.Number)
}

func (r Rule) String() string { return r.Major.String() + ":" + formatNumber(r.Minor) + " " + r.Access }

// MarshalText gives the form in which a rule is stored.
func (r Rule) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText is Parse.
func (r *Rule) UnmarshalText(text []byte) (err error) {
	*r, err = Parse(string(text))
	return err
}

var (
	majorFormat = regexp.MustCompile(`^\s*([cbCB])\s+(\*|\d{1,9}|[A-Za-z_/][\w/.+-]{0,63})\s*$`)
	ruleFormat  = regexp.MustCompile(`^([^:]*):(\*|\d{1,9})\s+([rwmRWM]{1,3})\s*$`)
)

func parseNumber(text string) int64 {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n
	}
	return Any
}

// ParseMajor reads "c 238", "c binder" or "c *".
func ParseMajor(text string) (Major, error) {
	match := majorFormat.FindStringSubmatch(text)
	if match == nil {
		return Major{}, fmt.Errorf(`%.80q does not read like "c 238", "b loop" or "c *"`, text)
	}
	m := Major{Type: strings.ToLower(match[1]), Number: parseNumber(match[2])}
	if m.Number > maxMajor {
		return Major{}, fmt.Errorf("%.80q: no major is above %d", text, maxMajor)
	}
	if m.Number == Any && match[2] != "*" {
		m.Name, m.Number = match[2], 0
	}
	return m, nil
}

// Parse reads a rule.
func Parse(text string) (Rule, error) {
	match := ruleFormat.FindStringSubmatch(text)
	if match == nil || !majorFormat.MatchString(match[1]) {
		return Rule{},
			fmt.Errorf(
				`%.80q does not read like "c 238:* rwm": c or b, a major's number or name, a minor or *, and some of rwm`, text)
	}
	major, err := ParseMajor(match[1])
	r := Rule{Major: major, Minor: parseNumber(match[2])}
	for _, letter := range "rwm" {
		if strings.ContainsRune(strings.ToLower(match[3]), letter) {
			r.Access += string(letter)
		}
	}
	switch {
	case err != nil:
		return Rule{}, err
	case r.Minor > maxMinor:
		return Rule{}, fmt.Errorf("%.80q: no minor is above %d", text, maxMinor)
	case r.Number == Any && r.Minor != Any:
		return Rule{}, fmt.Errorf("%.80q: systemd cannot allow one minor of every major; name the major", text)
	}
	return r, nil
}
