package listing

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/apiserver"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/clustertest"
	"github.com/fabric-dra/fabric-dra/internal/allocator"
	"github.com/fabric-dra/fabric-dra/internal/cluster"
	"github.com/fabric-dra/fabric-dra/internal/diagnose"
)

func TestLikeNodesShareTheirDevices(t *testing.T) {
	// Their slices take more than a page.
	const nodes = slicePage
	ctx := t.Context()
	api := apiserver.Start(t, "").Client
	whole := clustertest.New(nodes, 2)
	must := func(_ any, err error) { require.NoError(t, err) }
	clustertest.TakeDown(whole, 1, 0)
	clustertest.TakeDown(whole, 2, 0)
	for i := range nodes {
		whole.Slices[2*i].Spec.Devices[0].Attributes[v1alpha1.AttributeNodeGUID] = resourceapi.DeviceAttribute{StringValue: new(fmt.Sprint("guid-", i))}
		must(api.CoreV1().Nodes().Create(ctx, &whole.Nodes[i], metav1.CreateOptions{}))
		must(api.ResourceV1().ResourceSlices().Create(ctx, &whole.Slices[2*i], metav1.CreateOptions{}))
		must(api.ResourceV1().ResourceSlices().Create(ctx, &whole.Slices[2*i+1], metav1.CreateOptions{}))
	}
	for i := range whole.Classes {
		must(api.ResourceV1().DeviceClasses().Create(ctx, &whole.Classes[i], metav1.CreateOptions{}))
	}
	lists := func(s cluster.State) int {
		distinct := map[*resourceapi.Device]bool{}
		for _, slice := range s.Slices {
			distinct[&slice.Spec.Devices[0]] = true
		}
		return len(distinct)
	}
	read, err := Devices(ctx, api, Options{ClaimsAsk: true})
	require.NoError(t, err)
	assert.Equal(t, whole.Devices(), read.Devices())
	assert.Equal(t, 3, lists(read), "of the GPU, and of ours with and without a port down")

	t.Run("and get the verdicts of nodes that share nothing", func(t *testing.T) {
		random := rand.New(rand.NewPCG(1, 1))
		reasons := map[diagnose.Reason]bool{}
		for range 60 {
			var held []resourceapi.ResourceClaim
			for n := range 4 {
				for _, device := range []string{"pci-0", "pci-1", "ticket-0-infiniband", "ticket-1-infiniband"} {
					if random.IntN(3) > 0 {
						held = append(held, clustertest.Held(fmt.Sprint(device, n), fmt.Sprint("node-", n), device))
					}
				}
			}
			whole.Claims, read.Claims = held, held
			claim := diagnose.ClaimFor("c", []string{deviceclass.RDMA, deviceclass.NodeRDMA}[random.IntN(2)])
			claim.Spec.Devices.Requests[0].Exactly.Count = 1 + random.Int64N(3)
			claims := []*resourceapi.ResourceClaim{claim}
			on := allocator.Pointers(whole.Nodes[random.IntN(2) : 3+random.IntN(2)])
			want := diagnose.NewScheduler(whole).Explain(ctx, claims, on)
			assert.Equal(t, want, diagnose.NewScheduler(read).Explain(ctx, claims, on))
			if want != nil {
				reasons[want.Reason] = true
			}
		}
		assert.Equal(t, map[diagnose.Reason]bool{diagnose.AllTaken: true, diagnose.NoDeviceMatches: true, diagnose.PortDown: true}, reasons)
	})

	t.Run("unless a claim asks for a serial number", func(t *testing.T) {
		claim := diagnose.ClaimFor("by-guid", deviceclass.RDMA)
		claim.Spec.Devices.Requests[0].Exactly.Selectors = []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{
			Expression: `device.attributes["fabric-dra.io"].?nodeGUID.orValue("") == "guid-7"`,
		}}}
		must(api.ResourceV1().ResourceClaims("default").Create(ctx, claim, metav1.CreateOptions{}))
		pod := diagnose.Pod{Pod: new(corev1.Pod), Claims: map[string]*resourceapi.ResourceClaim{"fabric": claim}}
		pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "fabric", ResourceClaimName: &claim.Name}}
		pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}

		read, err := Devices(ctx, api, Options{ClaimsAsk: true})
		require.NoError(t, err)
		assert.Equal(t, nodes+1, lists(read))
		assert.Equal(t, diagnose.Search{}, diagnose.NewScheduler(read).Search(ctx, pod), "it fits")

		read, err = Devices(ctx, api, Options{})
		require.NoError(t, err)
		assert.Equal(t, 3, lists(read))
		assert.ErrorContains(t, diagnose.NewScheduler(read).Search(ctx, pod).Err, "serial number")
	})
}
