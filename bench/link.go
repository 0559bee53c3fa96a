package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/ibsysfs"
)

// measureLinkDown fails each port of a full node twice. A third recovery would be held back.
func measureLinkDown(ctx context.Context, r *rig) ([]figure, error) {
	p, err := r.startDriver(ctx, r.disk)
	if err != nil {
		return nil, err
	}
	p.devices = nil
	for _, device := range devicesOf(p.slices) {
		if strings.HasPrefix(device.Name, "pcie-") {
			p.devices = append(p.devices, device.Name)
		}
	}
	if err := r.allocate(ctx, fullNode, p); err != nil {
		return nil, err
	}
	if err := r.hold(ctx, p, p.claims); err != nil {
		return nil, err
	}

	var delays samples
	for _, ibdev := range slices.Repeat(ibdevsOf(devicesOf(p.slices)), 2) {
		took, err := r.failPort(ctx, p, ibdev)
		if err != nil {
			return nil, err
		}
		delays = append(delays, milliseconds(took))
	}
	return []figure{{
		"link_down_to_slice_ms", delays.percentile(99), "ms", [2]float64{slices.Min(delays), slices.Max(delays)},
	}}, nil
}

// measureOutage fails a port while the driver cannot reach the API server, and times the slice from the outage's end.
func measureOutage(ctx context.Context, r *rig) ([]figure, error) {
	kubeconfig := filepath.Join(r.memory, "relay.kubeconfig")
	relay, err := r.Relay(kubeconfig, func(*http.Request) {})
	if err != nil {
		return nil, err
	}
	r.later(func() error { relay.Cut(); relay.Close(); return nil })
	p, err := r.startDriver(ctx, r.disk, "--kubeconfig", kubeconfig)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	changes, err := r.Client.ResourceV1().ResourceSlices().Watch(ctx,
		metav1.ListOptions{FieldSelector: "spec.nodeName=" + p.node.name})
	if err != nil {
		return nil, err
	}
	defer changes.Stop()
	var delays samples
	for i, outage := range []time.Duration{3 * time.Second, 12 * time.Second, 45 * time.Second} {
		ibdev := ibdevsOf(devicesOf(p.slices))[i]
		relay.Cut()
		if err := overwrite(ibsysfs.Open(p.node.sysfs(), ibdev).Path("ports", "1", "state"),
			"1: DOWN  \n"); err != nil {
			return nil, err
		}
		time.Sleep(outage)
		relay.Mend()
		took, err := timed(func() error { return awaitAdapter(changes, ibdev, false) })
		if err != nil {
			return nil, err
		}
		delays = append(delays, milliseconds(took))
	}
	return []figure{{
		"outage_end_to_slice_ms", slices.Max(delays), "ms", [2]float64{slices.Min(delays), slices.Max(delays)},
	}}, nil
}

// failPort returns how long it takes until a watcher sees the adapter inactive, and brings the port back.
func (r *rig) failPort(ctx context.Context, p *plugin, ibdev string) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	// A watch begins with what is stored.
	changes, err := r.Client.ResourceV1().ResourceSlices().Watch(ctx,
		metav1.ListOptions{FieldSelector: "spec.nodeName=" + p.node.name})
	if err != nil {
		return 0, err
	}
	defer changes.Stop()
	if err := awaitAdapter(changes, ibdev, true); err != nil {
		return 0, err
	}
	// The last failure was seen just after one of the driver's looks, so this must span whole periods.
	time.Sleep(rand.N(time.Second))
	state := ibsysfs.Open(p.node.sysfs(), ibdev).Path("ports", "1", "state")
	took, err := timed(func() error {
		return errors.Join(overwrite(state, "1: DOWN  \n"), awaitAdapter(changes, ibdev, false))
	})
	return took, errors.Join(err, overwrite(state, "4: ACTIVE\n"))
}

// overwrite never leaves the file empty, which sysfs would not either.
func overwrite(path, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}

func awaitAdapter(changes watch.Interface, ibdev string, active bool) error {
	for change := range changes.ResultChan() {
		slice, isSlice := change.Object.(*resourceapi.ResourceSlice)
		if isSlice && slices.ContainsFunc(slice.Spec.Devices, func(device resourceapi.Device) bool {
			name := device.Attributes[v1alpha1.AttributeIBDev].StringValue
			return name != nil && *name == ibdev && isInactive(device) != active
		}) {
			return nil
		}
	}
	return errors.New("no slice has shown the state of " + ibdev)
}
