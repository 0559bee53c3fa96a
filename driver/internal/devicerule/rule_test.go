package devicerule

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func rules(t *testing.T, texts ...string) (parsed []Rule) {
	t.Helper()
	for _, text := range texts {
		rule, err := Parse(text)
		require.NoError(t, err)
		parsed = append(parsed, rule)
	}
	return parsed
}

func TestParse(t *testing.T) {
	assert.Equal(t, "[c 238:* rwm b loop:7 rw c *:* m c cpu/msr:0 r]", fmt.Sprint(rules(t, "c 238:* rwm", " B  loop:007\tWR\r\n", "c *:* m", "c cpu/msr:0 r")))
	for _, text := range []string{"", "a *:* rwm", "c 1:3", "c 1:3 x", "c -1:3 r", "c 1:-1 r", "c 4096:0 r", "c 1:1048576 r", "c *:3 r", "c 1:3 r\nc 1:5 r", "c 99999999999999999999:0 r"} {
		_, err := Parse(text)
		assert.Error(t, err, "%q", text)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"c 238:* rwm", "b sd:1 r", "c *:* w", "c :", "c 0x10:1 r"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		ParseTable(text)
		if rule, err := Parse(text); err == nil {
			require.Equal(t, []Rule{rule}, rules(t, rule.String()))
		}
	})
}

const procDevices = "Character devices:\n 10 misc\n238 binder\n240 infiniband_verbs\n\nBlock devices:\n  8 sd\n 65 sd\n231 other\n"

func TestResolve(t *testing.T) {
	table := ParseTable(procDevices)
	connectionManager := rules(t, "c 10:121 rw")
	resolved, err := table.Resolve(rules(t, "c binder:* rw", "b sd:0 r", "c misc:200 rw", "b 231:0 r"), connectionManager)
	require.NoError(t, err)
	assert.Equal(t, rules(t, "c 238:* rw", "b 8:0 r", "b 65:0 r", "c 10:200 rw", "b 231:0 r"), resolved)
	for text, want := range map[string]string{
		"b binder:* r": "no major of that type and name", "c 231:0 r": "RDMA", "c 240:* r": "RDMA", "c infiniband_verbs:1 r": "RDMA",
		"c 10:* r": "RDMA", "c misc:121 r": "RDMA", "c 4000:1 r": "RDMA",
	} {
		_, err := table.Resolve(rules(t, text), connectionManager)
		assert.ErrorContains(t, err, want, text)
	}

	byName := []Major{{Type: "c", Name: "binder"}}
	require.NoError(t, table.Permit(rules(t, "c 238:1 r"), byName))
	require.ErrorContains(t, table.Permit(rules(t, "b 238:1 r"), byName), `add "b 238"`)
	require.ErrorContains(t, table.Permit(rules(t, "c *:* r"), byName), `add "c *"`)
	require.NoError(t, table.Permit(rules(t, "c *:* r"), []Major{{Type: "c", Number: Any}}))
}

func TestMergeProperties(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	conflicts := 0
	for range 2000 {
		byOwner, reversed := map[string][]Rule{}, map[string][]Rule{}
		accessByKey, conflicting := map[Rule]string{}, false
		for range random.IntN(6) {
			text := pick("b", "c") + " " + pick("1:*", "1:1", "2:1", "10:1", "*:*") + " " + pick("rw", "rw", "r")
			rule := rules(t, text)[0]
			owner := pick("one", "two")
			require.Equal(t, text, rule.String())
			byOwner[owner] = append(byOwner[owner], rule)
			reversed["x"] = slices.Insert(reversed["x"], 0, rule)
			key := Rule{Major: rule.Major, Minor: rule.Minor}
			conflicting = conflicting || accessByKey[key] != "" && accessByKey[key] != rule.Access
			accessByKey[key] = rule.Access
		}
		merged, err := Merge(byOwner)
		again, _ := Merge(reversed)
		require.Equal(t, conflicting, err != nil, "%v", byOwner)
		require.Equal(t, merged, again, "neither order nor owner matters")
		if conflicting {
			conflicts++
			continue
		}
		require.Len(t, merged, len(accessByKey))
		require.Subset(t, merged, reversed["x"])
	}
	assert.InDelta(t, 1000, conflicts, 950, "both outcomes were tried")

	_, err := Merge(map[string][]Rule{"one": rules(t, "c 1:* r"), "two": rules(t, "c 1:* rw")})
	assert.ErrorContains(t, err, `"c 1:* r" of one conflicts with "c 1:* rw" of two`)
}
