package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/cdi"
)

const (
	singleRounds, burstRounds = 200, 15
	manyClaims                = 1000
)

// startPair returns the floor, the driver, and then any other plugin.
func (r *rig) startPair(ctx context.Context) ([]*plugin, error) {
	floor, floorErr := r.startFloor(ctx)
	driver, err := r.startDriver(ctx, r.disk)
	return append([]*plugin{floor, driver}, r.others...), errors.Join(floorErr, err)
}

// settle waits until the plugins have all but stopped using the CPU, so that what one does after
// it has answered is not counted against the next.
func settle(ctx context.Context, plugins []*plugin) error {
	const window = 5 * time.Millisecond
	var before time.Duration
	return await(ctx, "the plugins to rest", window, func(context.Context) (bool, error) {
		var now time.Duration
		for _, p := range plugins {
			used, err := p.process.cpu()
			if err != nil {
				return false, err
			}
			now += used
		}
		busy := now - before
		before = now
		return busy < window/5, nil
	})
}

// oneAtATime times the first Prepare of each plugin's first claim, again and again.
func oneAtATime(ctx context.Context, plugins []*plugin) ([]samples, error) {
	return interleave(len(plugins), singleRounds, func(subject, _ int) (time.Duration, error) {
		p := plugins[subject]
		took, err := timed(func() error { return p.prepare(ctx, p.claims[0]) })
		return took, errors.Join(err, p.unprepare(ctx, p.claims[0]), settle(ctx, plugins))
	})
}

// checkGrant makes sure that what is timed is a grant of every adapter.
func checkGrant(ctx context.Context, driver *plugin) error {
	claim := driver.claims[0]
	adapters := len(ibdevsOf(devicesOf(driver.slices)))
	if err := driver.prepare(ctx, claim); err != nil {
		return err
	}
	spec, err := cdi.Dir{Path: driver.node.run + "/cdi"}.Read(string(claim.UID))
	if err == nil && (len(spec) != 1 || len(spec[0].Nodes) != adapters) {
		err = fmt.Errorf("the spec of %s does not have the nodes of %d adapters", claim.Name, adapters)
	}
	return errors.Join(err, driver.unprepare(ctx, claim))
}

func measurePrepare(ctx context.Context, r *rig) ([]figure, error) {
	plugins, err := r.startPair(ctx)
	// There, fsync costs nothing.
	inMemory, memoryErr := r.startDriver(ctx, r.memory)
	if err = errors.Join(err, memoryErr); err != nil {
		return nil, err
	}
	plugins = append(plugins, inMemory)
	if err := r.allocate(ctx, 1, plugins...); err != nil {
		return nil, err
	}
	if err := errors.Join(checkGrant(ctx, plugins[1]), checkGrant(ctx, inMemory)); err != nil {
		return nil, err
	}
	series, err := oneAtATime(ctx, plugins)
	if err != nil {
		return nil, err
	}
	floor := series[0]
	driver := series[1]
	unsynced := series[len(series)-1]
	figures := []figure{
		ratio("prepare_p50_vs_floor", driver, floor), median("prepare_p50_ms", driver), median("floor_p50_ms", floor),
		compare("prepare_fsync_percent", "percent", driver, unsynced, func(with, without float64) float64 {
			return 100 * (1 - without/with)
		}),
	}
	for i, other := range r.others {
		figures = append(figures, ratio(other.driver+"/prepare_p50_vs_floor", series[2+i], floor))
	}
	return figures, nil
}

func measureBurst(ctx context.Context, r *rig) ([]figure, error) {
	plugins, err := r.startPair(ctx)
	if err == nil {
		err = r.allocate(ctx, fullNode, plugins...)
	}
	if err != nil {
		return nil, err
	}
	series, err := interleave(len(plugins), burstRounds, func(subject, _ int) (time.Duration, error) {
		p := plugins[subject]
		took, err := timed(func() error { return burst(ctx, p.claims, p.prepare) })
		return took, errors.Join(err, burst(ctx, p.claims, p.unprepare), settle(ctx, plugins))
	})
	if err != nil {
		return nil, err
	}
	figures := []figure{
		ratio("prepare_burst_vs_floor", series[1], series[0]), median("prepare_burst_ms", series[1]),
		median("floor_burst_ms", series[0]),
	}
	for i, other := range r.others {
		figures = append(figures, ratio(other.driver+"/prepare_burst_vs_floor", series[2+i], series[0]))
	}
	return figures, nil
}

// measureLoaded has two drivers side by side. Another plugin is one process, so it is held against the floor.
func measureLoaded(ctx context.Context, r *rig) ([]figure, error) {
	plugins, err := r.startPair(ctx)
	empty, emptyErr := r.startDriver(ctx, r.disk)
	if err = errors.Join(err, emptyErr); err != nil {
		return nil, err
	}
	if err := errors.Join(r.allocate(ctx, 1, plugins[0], empty),
		r.allocate(ctx, 1+manyClaims, plugins[1:]...)); err != nil {
		return nil, err
	}
	for _, p := range plugins[1:] {
		if err := r.hold(ctx, p, p.claims[1:]); err != nil {
			return nil, err
		}
	}
	if err := r.awaitCondition(ctx, plugins[1], v1alpha1.ConditionHealthy, manyClaims); err != nil {
		return nil, err
	}
	series, err := oneAtATime(ctx, append(plugins, empty))
	if err != nil {
		return nil, err
	}
	figures := []figure{
		ratio("prepare_loaded_vs_empty", series[1], series[len(series)-1]),
		ratio("prepare_loaded_vs_floor", series[1], series[0]),
	}
	for i, other := range r.others {
		figures = append(figures, ratio(other.driver+"/prepare_loaded_vs_floor", series[2+i], series[0]))
	}
	return figures, nil
}
