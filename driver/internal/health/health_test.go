package health

import (
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
	"github.com/fabric-dra/fabric-dra/driver/internal/offer"
)

func adapter(name, state string) inventory.Adapter {
	return inventory.Adapter{
		Name: name, IBDev: name, Gone: state == "gone", Moved: state == "moved",
		Ports: []inventory.Port{{Number: 1, LinkType: "roce", WasActive: true, Active: state == "up" || state == "moved"}},
	}
}

func TestAFlappingLinkCausesFewChanges(t *testing.T) {
	for _, states := range [][]string{{"up", "down"}, {"up", "gone"}, {"up", "down", "gone"}, {"down", "gone"}} {
		random := rand.New(rand.NewPCG(1, 2))
		now := time.Unix(1e9, 0)
		var damper Damper
		var shown inventory.Inventory
		var due time.Time
		changes := 0
		observe := func(state string, after time.Duration) bool {
			earlier := shown
			now = now.Add(after)
			shown, due = damper.Apply(inventory.Inventory{Adapters: []inventory.Adapter{adapter("a", state)}}, now)
			if !reflect.DeepEqual(earlier, shown) {
				changes++
			}
			return shown.Adapters[0].Active()
		}
		require.True(t, observe("up", 0))
		require.False(t, observe("down", time.Second), "a failure shows at once")
		require.True(t, observe("up", time.Second), "and so does the first recovery")
		for range 3600 {
			state := states[random.IntN(len(states))]
			require.False(t, observe(state, time.Second) && state != "up")
		}
		assert.Less(t, changes, 16, "%v, for an hour", states)

		observe("down", time.Second)
		require.False(t, observe("up", time.Second))
		require.LessOrEqual(t, due.Sub(now), longestHold)
		require.True(t, observe("up", due.Sub(now)), "it returns by itself")
		observe("down", forgiveAfter+time.Second)
		assert.True(t, observe("up", time.Second))
	}
}

func TestVerdicts(t *testing.T) {
	view := View{Node: "n", Inventory: inventory.Inventory{Adapters: []inventory.Adapter{
		adapter("up", "up"), adapter("down", "down"), adapter("gone", "gone"), adapter("moved", "moved"),
	}}}
	view.Offer.Groups = []offer.Group{{Name: "lenient", Scope: "node", MinActive: 1, Lenient: true}, {Name: "shrunk", Scope: "node", MinActive: 1}}
	for want, held := range map[string][]string{
		"True Active": {"x", "up"}, "False PortDown": {"x", "up", "down"}, "False DeviceMissing": {"node-shrunk", "up", "never-seen"},
		"Unknown Moved": {"x", "moved"}, "True Degraded": {"ticket-3-lenient", "up", "gone"},
	} {
		verdict := view.Of(held[0], held[1:])
		assert.Equal(t, want, string(verdict.Status)+" "+verdict.Reason)
	}
}
