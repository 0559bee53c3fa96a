package fake

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/config"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
	"github.com/fabric-dra/fabric-dra/driver/internal/offer"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/sysfstree"
)

const header = "apiVersion: fabric-dra.io/v1alpha1\nkind: FakeProfile\n"

func discover(t *testing.T, p Profile) (inventory.Inventory, []inventory.GPU) {
	t.Helper()
	tree, err := NewTree(p, Faults{})
	require.NoError(t, err)
	defer tree.Remove()
	return tree.Inventory, tree.Inventory.GPUs
}

func builtinProfile(t *testing.T, name string) Profile {
	t.Helper()
	p, err := Library{}.Named(name)
	require.NoError(t, err)
	return p
}

func TestWhatEachProfileOffers(t *testing.T) {
	got := map[string]string{}
	for _, name := range Builtin() {
		inv, gpus := discover(t, builtinProfile(t, name))
		o := offer.Build(inv, config.Driver{}, offer.Holds{})
		main := o.Groups[max(0, slices.IndexFunc(o.Groups, func(g offer.Group) bool { return g.Preferred }))]
		beside := slices.DeleteFunc(slices.Clone(main.Members), func(a inventory.Adapter) bool { return a.PCIeRoot == "" || a.PCIeRoot != gpus[0].PCIeRoot })
		got[name] = fmt.Sprintf("%d %s of %d Gb/s, %d GPUs, %d beside the first, %d withheld",
			len(main.Members), main.LinkType(), main.RateMbps()/1000, len(gpus), len(beside), len(inv.Skipped))
	}
	assert.Equal(t, map[string]string{
		"aws-p4d":          "4 efa of 400 Gb/s, 8 GPUs, 1 beside the first, 0 withheld",
		"aws-p5":           "32 efa of 3200 Gb/s, 8 GPUs, 4 beside the first, 0 withheld",
		"aws-p5en":         "16 efa of 3200 Gb/s, 8 GPUs, 4 beside the first, 0 withheld",
		"aws-p6-b200":      "8 efa of 3200 Gb/s, 8 GPUs, 2 beside the first, 2 withheld",
		"azure-nd-h100-v5": "8 infiniband of 3200 Gb/s, 8 GPUs, 0 beside the first, 0 withheld",
		"dgx-b200":         "8 infiniband of 3200 Gb/s, 8 GPUs, 1 beside the first, 4 withheld",
		"dgx-h100":         "8 infiniband of 3200 Gb/s, 8 GPUs, 1 beside the first, 0 withheld",
		"gb200":            "4 infiniband of 1600 Gb/s, 4 GPUs, 0 beside the first, 0 withheld",
		"gb300":            "4 infiniband of 3200 Gb/s, 4 GPUs, 0 beside the first, 0 withheld",
		"gcp-a3-ultra":     "8 roce of 3200 Gb/s, 8 GPUs, 2 beside the first, 0 withheld",
	}, got)
}

func TestEveryProfile(t *testing.T) {
	for _, name := range Builtin() {
		p := builtinProfile(t, name)
		inv, gpus := discover(t, p)
		if slices.ContainsFunc(inv.Adapters, func(a inventory.Adapter) bool { return a.LinkType() == v1alpha1.LinkInfiniBand }) {
			assert.Equal(t, &ExtendedResource{"rdma/ib", 64}, p.ExtendedResource, name)
		}
		minors := map[int64]bool{}
		for _, node := range inv.Nodes() {
			assert.EqualValues(t, v1alpha1.FakeMajor, node.Major)
			assert.False(t, minors[node.Minor], "%s: %v shares its number", name, node)
			minors[node.Minor] = true
		}

		text, err := Capture(inv)
		require.NoError(t, err)
		captured, err := Parse(text)
		require.NoError(t, err, "%s", text)
		again, gpusAgain := discover(t, captured)
		assert.Equal(t, gpus, gpusAgain, name)
		assert.Equal(t, withoutNumbers(inv), withoutNumbers(again), name)
	}
}

func withoutNumbers(inv inventory.Inventory) []inventory.Adapter {
	adapters := slices.Clone(inv.Adapters)
	for _, skipped := range inv.Skipped {
		adapters = append(adapters, skipped.Adapter)
	}
	for i := range adapters {
		a := &adapters[i]
		a.NodeGUID, a.Verbs, a.Management, a.Fake = "", inventory.Node{}, nil, false
	}
	return adapters
}

func TestACaptureIdentifiesNothing(t *testing.T) {
	a := sysfstree.RoCE(0)
	a.IBDev, a.Netdev, a.GUID = "rocex0c42a10300b2c3d4", "enx0c42a1b2c3d4", "0c42:a103:00b2:c3d4"
	a.Files = map[string]string{"device/vpd": "SN MT2042X12345"}
	inv, err := inventory.NewScanner(sysfstree.New(t, a, sysfstree.EFA(1)).Root).Scan()
	require.NoError(t, err)
	text, err := Capture(inv)
	require.NoError(t, err)
	assert.NotRegexp(t, `c3d4|MT2042`, string(text))
	p, err := Parse(text)
	require.NoError(t, err)
	again, _ := discover(t, p)
	require.Len(t, again.Adapters, 2)
	assert.Equal(t, inv.Adapters[0].Name, again.Adapters[0].Name)
	assert.Equal(t, v1alpha1.LinkEFA, again.Adapters[1].LinkType())
}

func TestProfilesAsPeopleSaveThem(t *testing.T) {
	clean, err := builtin.ReadFile("profiles/gb300.yaml")
	require.NoError(t, err)
	text := string(clean)
	utf16 := []byte{0xff, 0xfe}
	for _, b := range clean {
		utf16 = append(utf16, b, 0)
	}
	for name, variant := range map[string]string{
		"CRLF and a BOM":  "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
		"UTF-16":          string(utf16),
		"empty documents": "---\n---\n" + text + "---\n# the end",
		"a long domain":   strings.ReplaceAll(text, `pci: "`, `pci: "0000`),
		"no quotes":       strings.ReplaceAll(text, `"`, ""),
		"values' case":    strings.NewReplacer("infiniband", "InfiniBand", "a2dc", "A2DC").Replace(text),
	} {
		p, err := Parse([]byte(variant))
		require.NoError(t, err, name)
		assert.Equal(t, builtinProfile(t, "gb300"), p, name)
	}
}

func TestBadProfilesNameTheCause(t *testing.T) {
	devices := func(list string) string { return header + "adapters: [{linkType: roce, devices: [" + list + "]}]" }
	for text, want := range map[string]string{
		header + "gpus:\u00a0[]\nadapters: []":            "line 4",
		"```yaml\n" + header + "```":                      "cannot start any token",
		header + "gpus:\n\t- {}":                          "line 4",
		header + "GPUs: []":                               `write "gpus"`,
		"k\x00i\x00":                                      "control characters",
		header + "adapters: [{firmware: 1.10}]":           "put it in quotes",
		"# nothing":                                       "it is empty",
		header + "---\n" + header:                         "2 documents",
		header + "gpu: []":                                `unknown field "gpu"`,
		header + "extendedResource: {name: ib, count: 1}": "not a qualified name",
		header + "extendedResource: {name: kubernetes.io/ib, count: 1}": "reserved",
		header + "extendedResource: {name: rdma/ib, count: 0}":          "less than 1",
		devices("{ibdev: ../../x}"):                                     "adapters[0].devices[0].ibdev",
		devices("{ibdev: a}, {ibdev: a}"):                               "also named",
		devices("{ibdev: a, pci: '18:00.0'}"):                           "0000:18:00.0",
	} {
		_, err := Parse([]byte(text))
		assert.ErrorContains(t, err, want)
	}
}

func TestALabelCannotLeaveTheLibrary(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "own.yaml"), []byte(header), 0o600))
	_, err := Library{Dir: dir}.Named("own")
	require.NoError(t, err)
	_, err = Library{Dir: filepath.Join(dir, "inner")}.Named("../own")
	assert.ErrorContains(t, err, "there is no profile")
}

func FuzzProfile(f *testing.F) {
	seed, _ := builtin.ReadFile("profiles/gb300.yaml")
	f.Add(seed)
	f.Add([]byte(header + "adapters: [{ports: [{linkType: roce}], devices: [{ibdev: a}]}]"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if p, err := Parse(data); err == nil {
			require.NoError(t, Render(t.TempDir(), p, Faults{}), "what passes the check can be rendered")
		}
	})
}
