package nri

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/containerd/nri/pkg/api"
	"github.com/containerd/nri/pkg/stub"
	"k8s.io/klog/v2"

	"github.com/fabric-dra/fabric-dra/driver/internal/devicerule"
	"github.com/fabric-dra/fabric-dra/driver/internal/network"
	"github.com/fabric-dra/fabric-dra/driver/internal/tenancy"
	"github.com/fabric-dra/fabric-dra/internal/hook"
)

const (
	rlimitMemlock = "RLIMIT_MEMLOCK"
	rdmaMax       = "rdma.max"
	workTimeout   = 2 * time.Minute
)

// handler answers the runtime on one connection. It returns errors for our own containers only.
type handler struct {
	*Plugin

	background       context.Context
	stub             stub.Stub
	runtime, version string
	synchronized     chan struct{}
}

// patience is a good part of the time that the runtime gives a request.
func (h *handler) patience() time.Duration {
	return cmp.Or(h.stub.RequestTimeout(), api.DefaultPluginRequestTimeout) / 2
}

// inBackground starts work, and returns a channel that is closed when it ends.
func (h *handler) inBackground(work func(context.Context)) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		ctx, cancel := context.WithTimeout(h.background, workTimeout)
		defer cancel()
		work(ctx)
	}()
	return done
}

func (h *handler) briefly(done <-chan struct{}) {
	select {
	case <-done:
	case <-time.After(h.patience()):
	}
}

func (h *handler) Configure(_ context.Context, _, runtime, version string) (api.EventMask, error) {
	h.runtime, h.version = runtime, version
	return 0, nil
}

// Synchronize catches up with the Pods that ended while we were away.
func (h *handler) Synchronize(
	_ context.Context, pods []*api.PodSandbox, containers []*api.Container,
) ([]*api.ContainerUpdate, error) {
	ended := func(id string) bool {
		return !slices.ContainsFunc(pods, func(pod *api.PodSandbox) bool { return pod.GetId() == id })
	}
	h.attempts.forget(func(key attemptKey) bool { return ended(key.sandbox) })
	for _, t := range h.tenants.Tenancies() {
		// Stopped sandboxes are listed too. A Pod that only waits for a restart asks again.
		idle := t.Sandbox != nil && !t.HasChanges() && !slices.ContainsFunc(containers, func(c *api.Container) bool {
			return c.GetPodSandboxId() == t.Sandbox.ID && c.GetState() != api.ContainerState_CONTAINER_STOPPED
		})
		if t.Sandbox != nil && (ended(t.Sandbox.ID) || idle || h.tenants.HasEnded(t)) {
			h.leave(t.Sandbox.ID)
		}
	}
	close(h.synchronized)
	return nil, nil
}

func sandboxOf(pod *api.PodSandbox) network.Sandbox {
	sandbox := network.Sandbox{
		ID: pod.GetId(), PodUID: pod.GetUid(), Namespace: pod.GetNamespace(), Name: pod.GetName(),
	}
	if len(pod.GetLinux().GetNamespaces()) == 0 {
		sandbox.NetNS = "/unknown" // It must not pass for hostNetwork.
	}
	for _, namespace := range pod.GetLinux().GetNamespaces() {
		if namespace.GetType() == "network" {
			sandbox.NetNS = namespace.GetPath()
		}
	}
	return sandbox
}

// RunPodSandbox leaves failures to CreateContainer, which tries again and has the cause in its error.
func (h *handler) RunPodSandbox(_ context.Context, pod *api.PodSandbox) error {
	h.briefly(h.inBackground(func(ctx context.Context) {
		if err := h.tenants.Enter(ctx, sandboxOf(pod)); err != nil {
			klog.FromContext(ctx).V(1).Info("Cannot set the Pod up yet",
				"pod", klog.KRef(pod.GetNamespace(), pod.GetName()), "err", err)
		}
	}))
	return nil
}

func (h *handler) StopPodSandbox(_ context.Context, pod *api.PodSandbox) error {
	h.attempts.forget(func(key attemptKey) bool { return key.sandbox == pod.GetId() })
	h.briefly(h.leave(pod.GetId()))
	return nil
}

func (h *handler) RemovePodSandbox(ctx context.Context, pod *api.PodSandbox) error {
	return h.StopPodSandbox(ctx, pod)
}

func (h *handler) leave(sandboxID string) <-chan struct{} {
	return h.inBackground(func(ctx context.Context) {
		if err := h.tenants.Leave(ctx, sandboxID); err != nil {
			klog.FromContext(ctx).Error(err, "Cannot take back a Pod's network; Unprepare will try again",
				"sandbox", sandboxID)
		}
	})
}

func (h *handler) CreateContainer(
	_ context.Context, pod *api.PodSandbox, container *api.Container,
) (*api.ContainerAdjustment, []*api.ContainerUpdate, error) {
	var lines [][]string
	for _, given := range container.GetHooks().GetCreateRuntime() {
		lines = append(lines, given.GetArgs())
	}
	hooks := hook.Parse(lines)
	adjustment := new(api.ContainerAdjustment)
	// Two plugins that set one limit fail the container.
	isSet := slices.ContainsFunc(container.GetRlimits(), func(limit *api.POSIXRlimit) bool {
		return limit.GetType() == rlimitMemlock
	})
	if bytes, known := hooks.Memlock(); known && !isSet {
		adjustment.AddRlimit(rlimitMemlock, bytes, bytes)
	}
	grants := hooks.Undelivered()
	if len(grants) == 0 {
		return adjustment, nil, nil
	}
	delivery, err := h.attempts.await(attemptKey{pod.GetId(), container.GetName()}, h.patience(),
		func() (tenancy.Delivery, error) {
			ctx, cancel := context.WithTimeout(h.background, workTimeout)
			defer cancel()
			return h.tenants.Deliver(ctx, sandboxOf(pod), grants)
		})
	if err == nil {
		err = fits(delivery, container.GetLinux())
	}
	if err != nil {
		return nil, nil, hook.GrantRefused.Mark(err)
	}
	apply(delivery, adjustment)
	addHook := func(args []string) {
		adjustment.AddHooks(&api.Hooks{CreateRuntime: []*api.Hook{{Path: h.tenants.Specs.Dir.HookPath, Args: args}}})
	}
	if strings.Contains(delivery.RDMAMax, "\n") {
		addHook(hook.Limits(delivery.RDMAMax).Args())
	}
	for _, g := range grants {
		addHook(g.Receipt())
	}
	return adjustment, nil, nil
}

func fits(delivery tenancy.Delivery, container *api.LinuxContainer) error {
	if _, taken := container.GetResources().GetUnified()[rdmaMax]; taken && delivery.RDMAMax != "" {
		return errors.New("another NRI plugin sets " + rdmaMax +
			", so the grant's limits cannot hold; remove one of the two")
	}
	for _, verbs := range delivery.Moved {
		if !slices.ContainsFunc(container.GetDevices(), func(d *api.LinuxDevice) bool {
			return d.GetMajor() == verbs.Major && d.GetMinor() == verbs.Minor
		}) {
			return notYet("an adapter got another node as it moved into the Pod")
		}
	}
	return nil
}

func apply(delivery tenancy.Delivery, adjustment *api.ContainerAdjustment) {
	adjustment.Linux = &api.LinuxContainerAdjustment{Resources: new(api.LinuxResources)}
	if delivery.RDMAMax != "" {
		adjustment.AddLinuxUnified(rdmaMax, delivery.RDMAMax)
	}
	number := func(n int64) *api.OptionalInt64 {
		if n == devicerule.Any {
			return nil
		}
		return api.Int64(n)
	}
	for _, rule := range delivery.Rules {
		adjustment.Linux.Resources.Devices = append(adjustment.Linux.Resources.Devices,
			&api.LinuxDeviceCgroup{
				Allow: true, Type: rule.Type, Major: number(rule.Number), Minor: number(rule.Minor),
				Access: rule.Access,
			})
	}
}
