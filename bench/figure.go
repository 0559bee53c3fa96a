package main

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"text/tabwriter"

	"golang.org/x/sys/unix"
)

// figure is one result.
type figure struct {
	name  string
	value float64
	unit  string
	// spread is the lowest and the highest of its repetitions, if it has any.
	spread [2]float64
}

// target returns the most that a figure should be.
func target(name string) (float64, bool) {
	limit, has := map[string]float64{
		"prepare_p50_vs_floor": 1.3, "prepare_burst_vs_floor": 1.8, "prepare_loaded_vs_empty": 1.2, "hook_vs_true": 3,
		"driver_rss_mib": 50, "driver_idle_cpu_percent": 0.2, "idle_api_writes": 0,
		"link_down_to_slice_ms": 1000, "outage_end_to_slice_ms": 1000, "allocate_aligned_ms": 50,
		"allocate_impossible_ms": 50, "operator_10x_time": 11, "operator_10x_rss": 4,
		"schedule_bystander": 3, "schedule_group_vs_floor": 2, "schedule_impossible_s": 0.5,
		"why_2000_s": 5, "cli_2000_mib": 150, "operator_2000_mib": 128,
	}[name]
	return limit, has
}

// rounded keeps three digits, and every digit before the point.
func rounded(value float64) string {
	if math.Abs(value) >= 99.95 {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'g', 3, 64)
}

func table(figures []figure) string {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(columns, "NAME\tVALUE\tUNIT\tSPREAD\tTARGET")
	for _, f := range figures {
		var spread, verdict string
		if f.spread != [2]float64{} {
			spread = rounded(f.spread[0]) + " to " + rounded(f.spread[1])
		}
		if limit, has := target(f.name); has && f.value <= limit {
			verdict = rounded(limit) + " met"
		} else if has {
			verdict = rounded(limit) + " MISSED"
		}
		fmt.Fprintf(columns, "%s\t%s\t%s\t%s\t%s\n", f.name, rounded(f.value), f.unit, spread, verdict)
	}
	_ = columns.Flush() // A Builder does not fail.
	return text.String()
}

func encode(figures []figure) ([]byte, error) {
	type entry struct {
		Value float64 `json:"value"`
		Unit  string  `json:"unit"`
	}
	entries := map[string]entry{}
	for _, f := range figures {
		entries[f.name] = entry{f.value, f.unit}
	}
	data, err := json.MarshalIndent(entries, "", "  ")
	return append(data, '\n'), err
}

// checkOutput finds at once what would otherwise fail after minutes.
func checkOutput(path string) error {
	info, err := os.Stat(path)
	if err == nil && info.IsDir() || unix.Access(filepath.Dir(path)+"/.", unix.W_OK) != nil || path == "" {
		return fmt.Errorf("--output: %q cannot be written; name a file in a folder that you may write to", path)
	}
	return nil
}

func save(path string, figures []figure) error {
	data, err := encode(figures)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o644)
}
