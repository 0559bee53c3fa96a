package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

const largeFleet = 2000

// measureCluster takes each figure at full size and at a tenth, and the scheduler's also with tickets.
func measureCluster(ctx context.Context, r *rig) (figures []figure, err error) {
	for _, run := range []func() ([]figure, error){
		func() ([]figure, error) { return r.onTickets(ctx, largeFleet/10) },
		func() ([]figure, error) { return r.onFleet(ctx, largeFleet/10) },
		func() ([]figure, error) { return r.onFleet(ctx, largeFleet) },
	} {
		mark := len(r.cleanups)
		found, err := run()
		if err = errors.Join(err, r.unwind(mark)); err != nil {
			return nil, err
		}
		fmt.Fprint(os.Stderr, table(found))
		figures = append(figures, found...)
	}
	return figures, nil
}

// onTickets is for a cluster that cannot share a device, where a group is published once for each holder. No Pod runs
// on it.
func (r *rig) onTickets(ctx context.Context, size int) ([]figure, error) {
	const gates = "DRAConsumableCapacity=false"
	f, err := r.startFleet(ctx, size, gates)
	if err != nil {
		return nil, err
	}
	s, err := f.startScheduler(ctx, gates)
	if err = errors.Join(err, f.publish(ctx, f.gpus)); err != nil {
		return nil, err
	}
	return s.sharing(ctx, fmt.Sprint("_tickets_", size))
}

func (r *rig) onFleet(ctx context.Context, size int) ([]figure, error) {
	// The names with a target have no size in them.
	suffix := ""
	impossible := fmt.Sprintf("schedule_impossible_%d_s", size)
	if size != largeFleet {
		suffix = fmt.Sprint("_", size)
		impossible = "schedule_impossible_s"
	}
	f, err := r.startFleet(ctx, size, usualGates)
	if err != nil {
		return nil, err
	}
	if err := f.publish(ctx, slices.Concat(f.gpus, f.ours)); err != nil {
		return nil, err
	}
	mark := len(r.cleanups)
	s, err := f.startScheduler(ctx, usualGates)
	if err != nil {
		return nil, err
	}
	noAdapter, err := s.costOfRefusal(ctx, oneAdapterShort())
	if err = errors.Join(err, r.unwind(mark)); err != nil {
		return nil, err
	}

	firstPeak, err := f.fill(ctx)
	if err = errors.Join(err, f.withdraw(ctx, "spec.driver="+v1alpha1.DriverName)); err != nil {
		return nil, err
	}
	if s, err = f.startScheduler(ctx, usualGates); err != nil {
		return nil, err
	}
	sharing, err := s.sharing(ctx, suffix)
	if err != nil {
		return nil, err
	}
	noGPU, err := s.costOfRefusal(ctx, fourAligned())
	if err = errors.Join(err, f.addPending(ctx), r.unwind(mark)); err != nil {
		return nil, err
	}
	commands, commandsErr := f.measureCommands(ctx)
	peak, err := f.measureOperator(ctx)
	return slices.Concat(sharing, commands, []figure{
		{name: impossible, value: max(noAdapter.median(), noGPU.median()) / 1000, unit: "s",
			spread: [2]float64{
				min(noAdapter.median(), noGPU.median()) / 1000, max(noAdapter.median(), noGPU.median()) / 1000,
			}},
		{name: fmt.Sprintf("operator_%d_mib", size), value: max(firstPeak, peak), unit: "MiB"},
	}), errors.Join(commandsErr, err)
}
