package usage

import (
	"maps"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fabric-dra/fabric-dra/e2e/testbed/sysfstree"
)

const pod = "11111111-2222-3333-4444-555555555555"

func TestEachCgroupLayout(t *testing.T) {
	id := strings.Repeat("a", 64)
	escaped := strings.ReplaceAll(pod, "-", "_")
	for _, container := range []string{
		"kubepods/pod" + pod + "/" + id,
		"rdma/kubepods/besteffort/pod" + pod + "/" + id,
		"kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod" + escaped + ".slice/crio-" + id + ".scope",
		"kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-besteffort.slice/kubelet-kubepods-besteffort-pod" + escaped + ".slice/cri-containerd-" + id + ".scope",
	} {
		tree := sysfstree.New(t)
		for _, dir := range []string{container, path.Dir(container)} {
			tree.Write("fs/cgroup/"+dir+"/rdma.current", "used hca_handle=1 hca_object=4 \nscanned hca_handle=1 hca_object=0 ")
		}
		cgroups := Find(tree.Root)
		holders, _ := cgroups.Holders(pod, []string{"scanned", "used"})
		require.Len(t, holders, 1, container)
		assert.Equal(t, id, holders[0].ID)
		for ibdev, wantKnown := range map[string]bool{"scanned": true, "unlisted": false} {
			holders, known := cgroups.Holders(pod, []string{ibdev})
			assert.Empty(t, holders)
			assert.Equal(t, wantKnown, known, ibdev)
		}
		assert.True(t, holders[0].Holds([]string{"used"}))
		tree.Remove("fs/cgroup/" + container)
		assert.False(t, holders[0].Holds([]string{"used"}), "it has ended")
	}
}

func FuzzParseCurrent(f *testing.F) {
	f.Add("mlx5_0 hca_handle=2 hca_object=2000\nocrdma1 hca_handle=max hca_object=-1")
	f.Fuzz(func(t *testing.T, text string) {
		require.LessOrEqual(t, len(maps.Collect(parseCurrent(text))), strings.Count(text, "hca_object="))
	})
}
