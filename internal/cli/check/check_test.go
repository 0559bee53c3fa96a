package check

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/clustertest"
)

func TestEveryNodeSendsAndReceivesInThreeRoundsAtMost(t *testing.T) {
	assert.Empty(t, ring([]string{"alone"}))
	for _, n := range []int{2, 3, 4, 5, 6, 7, 1000, 1001} {
		var nodes, senders, receivers []string
		for i := range n {
			nodes = append(nodes, fmt.Sprintf("%04d", i))
		}
		rounds := ring(nodes)
		assert.LessOrEqual(t, len(rounds), 3)
		for _, round := range rounds {
			busy := map[string]bool{}
			for _, pair := range round {
				senders = append(senders, pair.From)
				receivers = append(receivers, pair.To)
				busy[pair.From], busy[pair.To] = true, true
			}
			assert.Len(t, busy, 2*len(round), "a node is in a round twice")
		}
		assert.Equal(t, nodes, slices.Sorted(slices.Values(senders)))
		assert.Equal(t, nodes, slices.Sorted(slices.Values(receivers)))
	}
}

func TestWhatIsSlow(t *testing.T) {
	const ib, efa, roce = v1alpha1.LinkInfiniBand, v1alpha1.LinkEFA, v1alpha1.LinkRoCE
	rail := func(link v1alpha1.LinkType, rate, path, gbps float64) v1alpha1.Measurement {
		return v1alpha1.Measurement{LinkType: link, LinkGbps: rate, PathGbps: path, Gbps: gbps, Emulated: rate == 2.5, Reason: v1alpha1.ReasonUsable}
	}
	cases := []struct {
		name string
		rail v1alpha1.Measurement
		want Status
	}{
		{"at its rate", rail(ib, 400, 400, 390), Passed},
		{"at half of its rate", rail(ib, 400, 400, 195), Slow},
		{"from a probe that tells no path", rail(ib, 100, 0, 95), Passed},
		{"800 Gb/s behind PCIe 5 x16", rail(ib, 800, 409, 420), Passed},
		{"the same, trained at x8", rail(ib, 800, 409, 210), Slow},
		{"200 Gb/s behind PCIe 5 x4", rail(roce, 200, 102, 92), Passed},
		{"a bond that shows both ports' rate", rail(roce, 400, 200, 196), Passed},
		{"a bond that shows one port's rate", rail(roce, 100, 50, 97), Passed},
		{"its like, at half of that", rail(roce, 100, 50, 49), Slow},
		{"behind an invented PCIe link", rail(ib, 200, 2, 60), Slow},
		{"EFA", rail(efa, 100, 100, 40), Passed},
		{"its like", rail(efa, 100, 100, 42), Passed},
		{"far below its like", rail(efa, 100, 100, 10), Slow},
		{"software", rail(roce, 2.5, 2.5, 0.1), Passed},
		{"below --min-gbps", rail(roce, 2.5, 2.5, 0.01), Slow},
		{"down", v1alpha1.Measurement{Reason: v1alpha1.ReasonPortDown}, Failed},
		{"fake", v1alpha1.Measurement{Reason: v1alpha1.ReasonFake}, Fake},
		{"without a provider", v1alpha1.Measurement{Reason: v1alpha1.ReasonNoProvider}, Unproven},
		{"uneven", v1alpha1.Measurement{Reason: v1alpha1.ReasonUsable, LinkGbps: 200, Gbps: 195, Uneven: "one port is faster"}, Slow},
	}
	var results []Result
	for _, c := range cases {
		results = append(results, Result{From: c.name, To: "the peer of " + c.name, Measurement: c.rail})
	}
	grade(results, Limits{Percent: 70, Gbps: 0.05})
	for i, c := range cases {
		assert.Equal(t, c.want, results[i].Status, "%s: %s", c.name, results[i].Message)
	}
	assert.Contains(t, results[1].Message, "49% of the 400 Gb/s")
}

func TestANodeWithADeadFabricIsNotPassedOver(t *testing.T) {
	state := clustertest.New(6, 2)
	devicesOf := func(node int) *[]resourceapi.Device { return &state.Slices[2*node].Spec.Devices }
	// The ports of node-2 have never been up, so it has no group. Those of node-3 are spare ones of another link type.
	for _, node := range []int{2, 3} {
		clustertest.TakeDown(state, node, 0)
		clustertest.TakeDown(state, node, 1)
		*devicesOf(node) = (*devicesOf(node))[:2]
	}
	for _, d := range *devicesOf(3) {
		d.Attributes[v1alpha1.AttributeLinkType] = resourceapi.DeviceAttribute{StringValue: new("roce")}
	}
	*devicesOf(4), *devicesOf(5) = nil, nil
	candidates := Candidates{State: state, DriverPods: []corev1.Pod{
		{Spec: corev1.PodSpec{NodeName: "node-4"}},
		{Spec: corev1.PodSpec{NodeName: "node-5"}, Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}},
	}}

	choice, err := candidates.Choose(t.Context(), deviceclass.NodeRDMA)
	require.NoError(t, err)
	assert.Equal(t, []string{"node-0", "node-1"}, choice.Able)
	assert.Equal(t, []string{"node-3", "node-5"}, choice.PassedOver)
	assert.Equal(t, []string{"At fault: node-2, node-4."}, Conclusions(choice.Unable))
	assert.Contains(t, choice.Unable[0].Message, "no port is active on mlx5_0, mlx5_1")
	assert.Contains(t, choice.Unable[1].Message, "the driver is not ready")

	candidates.AskedFor = true
	choice, err = candidates.Choose(t.Context(), deviceclass.NodeRDMA)
	require.NoError(t, err)
	assert.Empty(t, choice.PassedOver)
	assert.Equal(t, []string{"At fault: node-2, node-3, node-4, node-5."}, Conclusions(choice.Unable))
}

func TestALogWithoutResultsIsAFailure(t *testing.T) {
	assert.Equal(t, []v1alpha1.Measurement{{Gbps: 1, Reason: "Usable"}}, parseRails([]byte("noise\n{\"gbps\": 1, \"reason\": \"Usable\", \"new\": 1}\n")))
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
