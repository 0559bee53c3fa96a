package checkdocs

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	drapb "k8s.io/kubelet/pkg/apis/dra/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/deviceclass"
	"github.com/fabric-dra/fabric-dra/driver"
	"github.com/fabric-dra/fabric-dra/e2e/testbed/apiserver"
	"github.com/fabric-dra/fabric-dra/hack/tools"
	"github.com/fabric-dra/fabric-dra/internal/hook"
)

const nodeName, profile, adapter = "node", "dgx-h100", "pci-0000-18-00-0"

func tempFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "document.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func readDriverConfig(t *testing.T, text string) error {
	return driver.PrintInventory(io.Discard, io.Discard, driver.Options{ConfigFile: tempFile(t, text), Fake: driver.FakeOptions{Profile: profile}}, "table")
}

func readProfile(t *testing.T, text string) error {
	return driver.PrintInventory(io.Discard, io.Discard, driver.Options{Fake: driver.FakeOptions{Profile: tempFile(t, text)}}, "table")
}

// runningDriver is the driver in fake mode. It reads a GrantConfig only at Prepare, so the test plays scheduler and kubelet.
type runningDriver struct {
	server apiserver.Server
	plugin drapb.DRAPluginClient
}

func startDriver(t *testing.T, server apiserver.Server) runningDriver {
	_, err := server.Client.CoreV1().Nodes().Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: nodeName}}, metav1.CreateOptions{})
	require.NoError(t, err)
	// Not t.TempDir, which can be too long for a socket's path.
	dir, err := os.MkdirTemp("", "docs")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
	require.NoError(t, tools.GoBuild(t.Context(), checkout, dir, "./cmd/"+hook.Name))

	options := driver.Options{
		NodeName: nodeName, SysfsRoot: dir, KubeletDir: dir, CDIDir: filepath.Join(dir, "cdi"),
		HookDir: filepath.Join(dir, "bin"), HookSource: filepath.Join(dir, hook.Name),
		Fake: driver.FakeOptions{Profile: profile, SchedulingOnly: true, NodeCapacity: "never"},
	}
	ended := make(chan error, 1)
	go func() { ended <- driver.Run(t.Context(), server.Client, options) }()
	t.Cleanup(func() { assert.NoError(t, <-ended) })

	socket := filepath.Join(dir, "plugins", v1alpha1.DriverName, "dra.sock")
	connection, err := grpc.NewClient("unix://"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, connection.Close()) })
	d := runningDriver{server, drapb.NewDRAPluginClient(connection)}
	require.NoError(t, d.prepare(t, resourceapi.AllocationConfigSourceClaim))
	return d
}

func (d runningDriver) prepareClaimConfig(t *testing.T, text string) error {
	return d.prepare(t, resourceapi.AllocationConfigSourceClaim, text)
}

// readClassConfig cannot ask for a whole grant, since a class may need NRI and the host's interfaces. The driver reads
// configs in order, so a wrong one is put last: if the driver refuses that, it has taken the one before.
func (d runningDriver) readClassConfig(t *testing.T, text string) error {
	err := d.prepare(t, resourceapi.AllocationConfigSourceClass, text, `{"kind": "TheLastConfig"}`)
	require.Error(t, err)
	if strings.Contains(err.Error(), "TheLastConfig") {
		return nil
	}
	return err
}

func (d runningDriver) prepare(t *testing.T, source resourceapi.AllocationConfigSource, configs ...string) error {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	claims := d.server.Client.ResourceV1().ResourceClaims(metav1.NamespaceDefault)
	claim, err := claims.Create(ctx, &resourceapi.ResourceClaim{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "config-"},
		Spec:       resourceapi.ResourceClaimSpec{Devices: resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{deviceclass.Request("r", deviceclass.RDMA)}}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)

	devices := resourceapi.DeviceAllocationResult{Results: []resourceapi.DeviceRequestAllocationResult{
		{Request: "r", Driver: v1alpha1.DriverName, Pool: nodeName, Device: adapter},
	}}
	for _, text := range configs {
		opaque := resourceapi.OpaqueDeviceConfiguration{Driver: v1alpha1.DriverName, Parameters: runtime.RawExtension{Raw: []byte(text)}}
		devices.Config = append(devices.Config, resourceapi.DeviceAllocationConfiguration{Source: source, DeviceConfiguration: resourceapi.DeviceConfiguration{Opaque: &opaque}})
	}
	claim.Status.Allocation = &resourceapi.AllocationResult{Devices: devices}
	_, err = claims.UpdateStatus(ctx, claim, metav1.UpdateOptions{})
	require.NoError(t, err)

	reference := &drapb.Claim{Namespace: claim.Namespace, Name: claim.Name, Uid: string(claim.UID)}
	response, err := d.plugin.NodePrepareResources(ctx, &drapb.NodePrepareResourcesRequest{Claims: []*drapb.Claim{reference}}, grpc.WaitForReady(true))
	require.NoError(t, err)
	result := response.GetClaims()[reference.GetUid()]
	if refusal := result.GetError(); refusal != "" {
		return errors.New(refusal)
	}
	require.NotEmpty(t, result.GetDevices())
	return nil
}
