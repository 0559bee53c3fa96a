// Command bench measures the programs that lie beside it against a real API server and etcd.
// docs/performance.md describes the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

// measurement is work that yields some figures.
type measurement struct {
	name string
	run  func(context.Context, *rig) ([]figure, error)
}

func measurements() []measurement {
	return []measurement{
		{"hook", measureHook}, {"allocate", measureAllocation}, {"slices", measureSlices},
		{"prepare", measurePrepare}, {"burst", measureBurst}, {"loaded", measureLoaded},
		{"link", measureLinkDown}, {"outage", measureOutage}, {"idle", measureIdle}, {"operator", measureOperator},
		{"cluster", measureCluster},
	}
}

func namesOf(all []measurement) string {
	var names []string
	for _, m := range all {
		names = append(names, m.name)
	}
	return strings.Join(names, ",")
}

// choose returns the measurements that a list with commas names.
func choose(all []measurement, list string) (chosen []measurement, err error) {
	for name := range strings.SplitSeq(list, ",") {
		i := slices.IndexFunc(all, func(m measurement) bool { return m.name == name })
		if i < 0 {
			return nil, fmt.Errorf("--only: there is no measurement %q; choose from %s", name, namesOf(all))
		}
		if slices.ContainsFunc(chosen, func(m measurement) bool { return m.name == name }) {
			return nil, fmt.Errorf("--only: %s is named twice; name it once", name)
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}

func main() {
	only := flag.String("only", namesOf(measurements()), "the measurements to run")
	output := flag.String("output", "bench.json", "where to write the figures")
	disk := flag.String("disk", "/var/tmp",
		"a folder with a short path on a real disk, for what a node keeps in the kubelet's")
	var sockets []string
	flag.Func("plugin-socket", "the registration `socket` of another DRA plugin, "+
		"to put under the same load in prepare, burst, loaded and idle; "+
		"start it when told; may be repeated", func(socket string) error {
		sockets = append(sockets, socket)
		return nil
	})
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "bench: %q is not a flag; choose measurements with --only\n", flag.Arg(0))
		os.Exit(2)
	}
	if err := run(*only, *output, *disk, sockets); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(only, output, disk string, sockets []string) (err error) {
	chosen, err := choose(measurements(), only)
	if err != nil {
		return err
	}
	if err := checkOutput(output); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	r := new(rig)
	defer func() { err = errors.Join(err, r.unwind(0)) }()
	if err := r.setUp(ctx, disk, sockets); err != nil {
		return err
	}

	var figures []figure
	for _, m := range chosen {
		started := time.Now()
		mark := len(r.cleanups)
		found, failure := m.run(ctx, r)
		if ctx.Err() != nil {
			return fmt.Errorf("interrupted; %s is as it was", output)
		}
		failure = errors.Join(failure, r.unwind(mark))
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", m.name, failure))
			continue
		}
		figures = append(figures, found...)
		fmt.Fprintf(os.Stderr, "bench: %s took %s\n", m.name, time.Since(started).Round(time.Second))
	}
	fmt.Print(table(figures))
	if err != nil {
		return fmt.Errorf("%w\n%s is as it was", err, output)
	}
	return save(output, figures)
}
