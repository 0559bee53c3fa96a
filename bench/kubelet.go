package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	healthpb "k8s.io/kubelet/pkg/apis/dra-health/v1"
	drapb "k8s.io/kubelet/pkg/apis/dra/v1"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// plugin is a DRA plugin as the kubelet sees it.
type plugin struct {
	node    node
	process process
	driver  string
	conn    *grpc.ClientConn
	// slices are those that it first published.
	slices []resourceapi.ResourceSlice
	// devices are those that its claims get in turn.
	devices []string
	claims  []*resourceapi.ResourceClaim
}

// connect registers the plugin of a socket, and waits for its devices.
func (r *rig) connect(ctx context.Context, n node, socket string, alive func() error) (*plugin, error) {
	p := &plugin{node: n}
	err := await(ctx, socket, 20*time.Millisecond, func(ctx context.Context) (bool, error) {
		p.process = listenerOf(ctx, socket)
		return p.process != 0, alive()
	})
	if err != nil {
		return nil, err
	}
	conn, err := r.dial(socket)
	if err != nil {
		return nil, err
	}
	registrar := registerapi.NewRegistrationClient(conn)
	info, err := registrar.GetInfo(ctx, &registerapi.InfoRequest{})
	if err == nil {
		_, err = registrar.NotifyRegistrationStatus(ctx, &registerapi.RegistrationStatus{PluginRegistered: true})
	}
	if err != nil {
		return nil, fmt.Errorf("register %s: %w; name the plugin's socket in plugins_registry", socket, err)
	}
	p.driver = info.GetName()
	if p.conn, err = r.dial(info.GetEndpoint()); err != nil {
		return nil, err
	}
	p.slices, err = r.awaitSlices(ctx, n.name, p.driver, func([]resourceapi.Device) bool { return true })
	for _, device := range devicesOf(p.slices) {
		p.devices = append(p.devices, device.Name)
	}
	return p, err
}

// listenerOf returns 0 if nothing listens.
func listenerOf(ctx context.Context, socket string) (listener process) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return 0
	}
	defer conn.Close()
	if raw, err := conn.(*net.UnixConn).SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				listener = process(peer.Pid)
			}
		})
	}
	return listener
}

func (r *rig) dial(socket string) (*grpc.ClientConn, error) {
	conn, err := grpc.NewClient("unix:"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err == nil {
		r.later(conn.Close)
	}
	return conn, err
}

// watchHealth keeps the kubelet's health stream open, and sends the chart's readiness probe.
func (r *rig) watchHealth(ctx context.Context, p *plugin, address string) error {
	ctx, cancel := context.WithCancel(ctx)
	r.later(func() error { cancel(); return nil })
	stream, err := healthpb.NewDRAResourceHealthClient(p.conn).
		NodeWatchResources(ctx, &healthpb.NodeWatchResourcesRequest{})
	if err == nil {
		_, err = stream.Recv()
	}
	if err != nil {
		return fmt.Errorf("watch the devices' health: %w", err)
	}
	go func() {
		for {
			if _, err := stream.Recv(); err != nil {
				return
			}
		}
	}()
	go wait.UntilWithContext(ctx, func(ctx context.Context) { _, _ = get(ctx, address, "/readyz") }, 5*time.Second)
	return await(ctx, "the driver to be ready, with NRI connected", 50*time.Millisecond,
		func(ctx context.Context) (bool, error) {
			_, ready := get(ctx, address, "/readyz")
			metrics, _ := get(ctx, address, "/metrics")
			return ready && strings.Contains(metrics, "\nfabric_dra_nri_connected 1\n"), p.process.alive()
		})
}

// get uses a connection once, as the kubelet's probes do.
func get(ctx context.Context, address, path string) (body string, ok bool) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+path, nil)
	if err != nil {
		return "", false
	}
	request.Close = true
	// Compressing would leave the driver with buffers that only this check asked for.
	request.Header.Set("Accept-Encoding", "identity")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", false
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	return string(data), err == nil && response.StatusCode == http.StatusOK
}

func reference(claim *resourceapi.ResourceClaim) []*drapb.Claim {
	return []*drapb.Claim{{Namespace: claim.Namespace, Name: claim.Name, Uid: string(claim.UID)}}
}

func (p *plugin) prepare(ctx context.Context, claim *resourceapi.ResourceClaim) error {
	response, err := drapb.NewDRAPluginClient(p.conn).
		NodePrepareResources(ctx, &drapb.NodePrepareResourcesRequest{Claims: reference(claim)})
	result, answered := response.GetClaims()[string(claim.UID)]
	if err == nil && (!answered || result.GetError() != "") {
		err = errors.New("no grant: " + result.GetError())
	}
	// The floor grants nothing, and nor need a plugin that works when the sandbox starts.
	if err == nil && len(result.GetDevices()) == 0 && p.driver == v1alpha1.DriverName {
		err = errors.New("the answer has no device")
	}
	if err != nil {
		return fmt.Errorf("%s: prepare %s: %w", p.driver, claim.Name, err)
	}
	return nil
}

func (p *plugin) unprepare(ctx context.Context, claim *resourceapi.ResourceClaim) error {
	// Another plugin outlives an interrupted run, and must not be left with its claims.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	response, err := drapb.NewDRAPluginClient(p.conn).
		NodeUnprepareResources(ctx, &drapb.NodeUnprepareResourcesRequest{Claims: reference(claim)})
	if refusal := response.GetClaims()[string(claim.UID)].GetError(); refusal != "" {
		err = errors.New(refusal)
	}
	if err != nil {
		return fmt.Errorf("%s: unprepare %s: %w", p.driver, claim.Name, err)
	}
	return nil
}

// burst makes a call for each claim, a full node's at once.
func burst(
	ctx context.Context, claims []*resourceapi.ResourceClaim,
	call func(context.Context, *resourceapi.ResourceClaim) error,
) error {
	return inParallel(len(claims), fullNode, func(i int) error { return call(ctx, claims[i]) })
}

// awaitSlices returns a driver's whole pool on a node, once its devices pass check.
func (r *rig) awaitSlices(
	ctx context.Context, node, driver string, check func([]resourceapi.Device) bool,
) (slices []resourceapi.ResourceSlice, err error) {
	err = await(ctx, "the slices of "+driver, 50*time.Millisecond, func(ctx context.Context) (bool, error) {
		list, err := r.Client.ResourceV1().ResourceSlices().List(ctx,
			metav1.ListOptions{FieldSelector: "spec.driver=" + driver + ",spec.nodeName=" + node})
		if err != nil {
			return false, err
		}
		slices = list.Items
		for _, slice := range slices {
			if pool := slice.Spec.Pool; pool != slices[0].Spec.Pool || int(pool.ResourceSliceCount) != len(slices) {
				return false, nil
			}
		}
		return len(devicesOf(slices)) > 0 && check(devicesOf(slices)), nil
	})
	return slices, err
}

func devicesOf(slices []resourceapi.ResourceSlice) (devices []resourceapi.Device) {
	for _, slice := range slices {
		devices = append(devices, slice.Spec.Devices...)
	}
	return devices
}
