package check

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/internal/cli/clustertest"
	"github.com/fabric-dra/fabric-dra/internal/measurement"
)

func TestEveryNodeSendsAndReceivesInThreeRoundsAtMost(t *testing.T) {
	assert.Empty(t, Rounds([]string{"alone"}))
	for _, n := range []int{2, 3, 4, 5, 6, 7, 1000, 1001} {
		var nodes, senders, receivers []string
		for i := range n {
			nodes = append(nodes, fmt.Sprintf("%04d", i))
		}
		rounds := Rounds(nodes)
		assert.LessOrEqual(t, len(rounds), 3)
		for _, round := range rounds {
			busy := map[string]bool{}
			for _, pair := range round {
				senders, receivers = append(senders, pair.From), append(receivers, pair.To)
				busy[pair.From], busy[pair.To] = true, true
			}
			assert.Len(t, busy, 2*len(round), "a node is in a round twice")
		}
		assert.Equal(t, nodes, slices.Sorted(slices.Values(senders)))
		assert.Equal(t, nodes, slices.Sorted(slices.Values(receivers)))
	}
}

func TestWhatIsSlow(t *testing.T) {
	rail := func(link v1alpha1.LinkType, rate, gbps float64) Result {
		return Result{Rail: measurement.Rail{LinkType: link, LinkGbps: rate, Gbps: gbps, Emulated: link == v1alpha1.LinkRoCE, Reason: v1alpha1.ReasonUsable}}
	}
	const ib, efa, soft = v1alpha1.LinkInfiniBand, v1alpha1.LinkEFA, v1alpha1.LinkRoCE
	results := []Result{
		rail(ib, 400, 390), rail(ib, 400, 195), rail(ib, 100, 95), rail(efa, 100, 40), rail(efa, 100, 42), rail(efa, 100, 10), rail(soft, 2.5, 0.1), rail(soft, 2.5, 0.01),
		{Rail: measurement.Rail{Reason: v1alpha1.ReasonPortDown}}, {Rail: measurement.Rail{Reason: v1alpha1.ReasonFake}},
		{Rail: measurement.Rail{Reason: v1alpha1.ReasonUsable, LinkGbps: 200, Gbps: 195, Uneven: "one port is faster"}},
	}
	Grade(results, Limits{Percent: 70, Gbps: 0.05})
	var got []Status
	for _, r := range results {
		got = append(got, r.Status)
	}
	assert.Equal(t, []Status{Passed, Slow, Passed, Passed, Passed, Slow, Passed, Slow, Failed, Fake, Slow}, got)
	assert.Contains(t, results[1].Message, "49% of the link's rate")
}

func TestALogWithoutResultsIsAFailure(t *testing.T) {
	assert.Equal(t, []measurement.Rail{{Gbps: 1, Reason: "Usable"}}, parseRails([]byte("noise\n{\"gbps\": 1, \"reason\": \"Usable\", \"new\": 1}\n")))
	for _, log := range []string{"", "{}\n", "unknown command"} {
		assert.Contains(t, parseRails([]byte(log))[0].Message, "no result")
	}
}

func TestTheDefaultClassIsOneThatTheNodesOffer(t *testing.T) {
	class := func(link v1alpha1.LinkType, withGroup bool) string {
		state := clustertest.New(1, 1)
		devices := &state.Slices[0].Spec.Devices
		for _, d := range *devices {
			d.Attributes[v1alpha1.AttributeLinkType] = resourceapi.DeviceAttribute{StringValue: new(string(link))}
			if link == v1alpha1.LinkEFA {
				delete(d.Attributes, v1alpha1.AttributePreferred)
			}
		}
		if !withGroup {
			*devices = (*devices)[:1]
		}
		return DefaultClass(state)
	}
	assert.Equal(t, deviceclass.NodeRDMA, class(v1alpha1.LinkInfiniBand, true))
	assert.Equal(t, deviceclass.RDMA, class(v1alpha1.LinkInfiniBand, false))
	assert.Equal(t, deviceclass.NodeEFA, class(v1alpha1.LinkEFA, true))
	assert.Equal(t, deviceclass.EFA, class(v1alpha1.LinkEFA, false))
}
