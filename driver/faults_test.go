package driver_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	resourceapi "k8s.io/api/resource/v1"
	drapb "k8s.io/kubelet/pkg/apis/dra/v1"
)

// aKillAtEachStep has the driver kill itself at the first, second, ... step on disk, until a call has no more.
func aKillAtEachStep(t *testing.T, c cluster) {
	m := c.twoAdapters(t)
	m.startRuntime()
	survivor := m.start(firstIsExclusive, m.nriFlag())
	bystander := survivor.mustPrepare(m.claim([]string{second}))
	rival := m.claim([]string{first})
	baseline := m.claimFiles()
	for _, call := range []string{"Prepare", "Unprepare"} {
		for step, died := 1, true; died; step++ {
			claim := m.claim([]string{first})
			refs := references([]*resourceapi.ResourceClaim{claim})
			m.env = []string{fmt.Sprintf("FABRIC_CRASH=%s:%d", claim.UID, step)}
			victim := m.start(firstIsExclusive, m.nriFlag())
			var err error
			if call == "Prepare" {
				_, err = victim.plugin.NodePrepareResources(t.Context(), &drapb.NodePrepareResourcesRequest{Claims: refs})
			} else {
				survivor.mustPrepare(claim)
				_, err = victim.plugin.NodeUnprepareResources(t.Context(), &drapb.NodeUnprepareResourcesRequest{Claims: refs})
			}
			died = err != nil
			if died {
				require.ErrorContains(t, victim.cmd.Wait(), "killed")
			} else {
				victim.stop()
				require.Greater(t, step, 6, "the steps of %s", call)
			}

			// The kubelet may retry the call, or give up on the Pod.
			if len(m.glob("cdi/*claim_"+string(claim.UID)+".json")) > 0 {
				assert.Contains(t, survivor.prepare(rival)[0].GetError(), "is exclusive", "%s, step %d", call, step)
			}
			if step%2 == 0 {
				assert.Equal(t, onlyFirst, m.allowed(survivor.mustPrepare(claim), ""))
			}
			require.Empty(t, survivor.unprepare(claim))
			assert.Equal(t, baseline, m.claimFiles(), "%s, step %d", call, step)
			assert.Equal(t, onlySecond, m.allowed(bystander, ""))
		}
	}
	assert.Empty(t, m.glob("cdi/*.tmp"))
	assert.Len(t, m.glob("plugins_registry/*"), 1, "the sockets of killed drivers are cleared")
}

func aFullOrReadOnlyDisk(t *testing.T, c cluster) {
	for _, folder := range []string{"cdi", "plugins/fabric-dra.io/claims"} {
		m := c.twoAdapters(t)
		disk := filepath.Join(m.dir, folder)
		require.NoError(t, os.MkdirAll(disk, 0o700))
		if err := unix.Mount("tmpfs", disk, "tmpfs", 0, "size=16m"); err != nil {
			t.Skip("cannot mount a small disk:", err)
		}
		t.Cleanup(func() { assert.NoError(t, unix.Unmount(disk, unix.MNT_DETACH)) })
		require.NoError(t, os.Mkdir(disk+"/.hook", 0o700))
		require.NoError(t, os.Symlink(disk+"/.hook", m.dir+"/hook"))
		p := m.start("")
		running := m.claim([]string{first})
		later := m.claim([]string{second})
		prepared := p.mustPrepare(running)
		files := m.claimFiles()
		refused := func(cause string) {
			p.kill()
			p = m.start("")
			assert.Contains(t, p.prepare(later)[0].GetError(), cause)
			assert.Equal(t, onlyFirst, m.allowed(prepared, ""))
		}
		filler := filepath.Join(disk, ".filler")
		require.Error(t, os.WriteFile(filler, make([]byte, 16<<20), 0o600))
		refused("no space left")
		require.NoError(t, os.Remove(filler))
		require.NoError(t, unix.Mount("", disk, "", unix.MS_REMOUNT|unix.MS_RDONLY, ""))
		refused("read-only file system")
		assert.Equal(t, files, m.claimFiles())
		assert.Contains(t, p.unprepare(running), "read-only file system")

		require.NoError(t, unix.Mount("", disk, "", unix.MS_REMOUNT, ""))
		assert.Equal(t, onlySecond, m.allowed(p.mustPrepare(later), ""))
		assert.Empty(t, p.unprepare(running, later))
		assert.Empty(t, m.claimFiles())
	}
}
