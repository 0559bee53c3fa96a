package watch

import (
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/config"
	"github.com/fabric-dra/fabric-dra/driver/internal/offer"
	"github.com/fabric-dra/fabric-dra/driver/internal/store"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/sysfstree"
)

// boot returns a function that starts a driver's watcher in one boot of a machine.
func boot(t *testing.T, tree sysfstree.Tree) (start func() *Watcher) {
	records, err := store.Open(t.TempDir())
	require.NoError(t, err)
	cfg := config.Default()
	return func() *Watcher {
		w := New(Options{BootID: "boot", SysfsRoot: tree.Root, Config: func() *config.Driver { return &cfg }, Store: records, Cordons: func() map[string]v1alpha1.Cordon { return nil }})
		t.Cleanup(w.Close)
		return w
	}
}

func preferred(t *testing.T, w *Watcher) (members []string, isActive bool) {
	snapshot, err := w.Fresh(t.Context())
	require.NoError(t, err)
	i := slices.IndexFunc(snapshot.Offer.Groups, func(g offer.Group) bool { return g.Preferred })
	if i < 0 {
		return nil, false
	}
	for _, a := range snapshot.Offer.Groups[i].Members {
		members = append(members, a.IBDev)
	}
	return members, snapshot.Offer.Groups[i].Active()
}

// Each boot begins with every link down.
func TestNoOrderOfEventsMovesOrShrinksTheDefault(t *testing.T) {
	if _, err := os.Stat("/dev/shm"); err == nil {
		t.Setenv("TMPDIR", "/dev/shm") // Syncing each history to a disk would take long.
	}
	for name, m := range sysfstree.Machines() {
		tree := m.Build(t)
		for seed := range uint64(3) {
			random := rand.New(rand.NewPCG(seed, 13))
			start := boot(t, tree)
			var rails, granted []string
			for _, a := range m.Adapters {
				setLink(tree, a, sysfstree.Dark(a.Ports)[0])
				if strings.HasPrefix(a.IBDev, "rail") {
					rails = append(rails, a.IBDev)
				}
			}
			w := start()
			check := func() {
				members, isActive := preferred(t, w)
				require.Subset(t, members, granted, "%s, seed %d: it has shrunk", name, seed)
				if isActive {
					require.Subset(t, rails, members, "%s, seed %d: it has another network's adapter", name, seed)
					granted = members
				}
			}
			for range 30 {
				check()
				switch a := m.Adapters[random.IntN(len(m.Adapters))]; random.IntN(10) {
				case 0:
					w.Close()
					w = start()
				case 1:
					setLink(tree, a, sysfstree.Dark(a.Ports)[0])
				case 2:
					if granted != nil {
						tree.Unplug(a)
						check()
						tree.Add(a)
					}
				default:
					setLink(tree, a, a.Ports[0])
				}
			}
			for _, i := range random.Perm(len(m.Adapters)) {
				setLink(tree, m.Adapters[i], m.Adapters[i].Ports[0])
				check()
			}
			require.ElementsMatch(t, rails, granted, "%s, seed %d", name, seed)
			w.Close()
		}
	}
}

func setLink(tree sysfstree.Tree, a sysfstree.Adapter, port sysfstree.Port) {
	dir := "class/infiniband/" + a.IBDev + "/ports/1/"
	if port.State == "" {
		port.State = "4: ACTIVE"
	}
	tree.Write(dir+"state", port.State)
	tree.Write(dir+"phys_state", port.Physical)
	tree.Write(dir+"rate", port.Rate)
}

func TestASnapshotIsReplacedOnlyByAChange(t *testing.T) {
	tree := sysfstree.New(t, sysfstree.InfiniBand(0))
	w := boot(t, tree)()
	first, err := w.Confirmed(t.Context())
	require.NoError(t, err)
	again, err := w.Fresh(t.Context())
	require.NoError(t, err)
	assert.Same(t, first, again)

	tree.Write("class/infiniband/mlx5_0/fw_ver", "2")
	again, err = w.Confirmed(t.Context())
	require.NoError(t, err)
	assert.Same(t, first, again, "no grant depends on it, so there is no scan")

	tree.Add(sysfstree.InfiniBand(1))
	next, err := w.Confirmed(t.Context())
	require.NoError(t, err)
	assert.Equal(t, first.Generation+1, next.Generation)
	assert.Len(t, first.Inventory.Adapters, 1)
	assert.Len(t, next.Inventory.Adapters, 2)
	_, isOpen := <-first.Superseded()
	assert.False(t, isOpen)
}
