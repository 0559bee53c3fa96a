package main

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

// samples are times in milliseconds, in the order in which they were taken.
type samples []float64

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// percentile goes by the nearest rank, so it is always a time that was seen.
func (s samples) percentile(p float64) float64 {
	return slices.Sorted(slices.Values(s))[max(1, int(math.Ceil(p*float64(len(s))/100)))-1]
}

func (s samples) median() float64 { return s.percentile(50) }

// compare applies a formula to the medians of two series that were taken side by side. The spread
// is that of the same formula over each fifth of the run.
func compare(name, unit string, a, b samples, formula func(a, b float64) float64) figure {
	var parts []float64
	count := min(5, len(a))
	for i := range count {
		from := i * len(a) / count
		to := (i + 1) * len(a) / count
		parts = append(parts, formula(a[from:to].median(), b[from:to].median()))
	}
	return figure{name, formula(a.median(), b.median()), unit, [2]float64{slices.Min(parts), slices.Max(parts)}}
}

func ratio(name string, a, b samples) figure {
	return compare(name, "ratio", a, b, func(a, b float64) float64 { return a / b })
}

func median(name string, s samples) figure {
	return compare(name, "ms", s, s, func(a, _ float64) float64 { return a })
}

// interleave gives each subject a turn in each round, in a new order each time, so that neither
// drift nor a neighbour favours one. The first round only warms them up.
func interleave(subjects, rounds int, turn func(subject, round int) (time.Duration, error)) ([]samples, error) {
	series := make([]samples, subjects)
	for round := range rounds + 1 {
		for _, subject := range rand.Perm(subjects) {
			took, err := turn(subject, round)
			if err != nil {
				return nil, err
			}
			if round > 0 {
				series[subject] = append(series[subject], milliseconds(took))
			}
		}
	}
	return series, nil
}

func timed(work func() error) (time.Duration, error) {
	started := time.Now()
	err := work()
	return time.Since(started), err
}
