// Package metrics is what the driver tells Prometheus.
package metrics

import (
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/claimstatus"
	"github.com/fabric-dra/fabric-dra/driver/internal/health"
	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
	"github.com/fabric-dra/fabric-dra/driver/internal/store"
)

const prefix = "fabric_dra_"

// The operations that are timed.
const (
	Prepare   = "prepare"
	Unprepare = "unprepare"
	Allocate  = "allocate"
)

// State is the driver's at the time of a scrape.
type State struct {
	health.View

	Holders []claimstatus.Holder
	// Units are the records of the extended resources that containers hold.
	Units                     []store.Record
	UnreadableRecords         int
	ConfigValid, NRIConnected bool
}

// Metrics serves them over HTTP.
type Metrics struct {
	http.Handler

	duration *prometheus.HistogramVec
	failures *prometheus.CounterVec
}

// New reads the state, and the ports' counters below sysfsRoot, at each scrape.
// Any Pod may scrape, so namespaces, claims and Pods are named only with tenantNames.
func New(sysfsRoot string, tenantNames bool, state func() State) *Metrics {
	registry := prometheus.NewRegistry()
	m := &Metrics{
		Handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 2}),
		duration: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    prefix + "claim_operation_duration_seconds",
			Help:    "Time to prepare or unprepare one claim, or to allocate a container's extended resource.",
			Buckets: prometheus.ExponentialBuckets(0.001, 3, 10),
		}, []string{"operation"}),
		failures: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: prefix + "claim_operation_errors_total",
			Help: "Failures to prepare or unprepare a claim, or to allocate an extended resource.",
		}, []string{"operation"}),
	}
	m.failures.WithLabelValues(Prepare)
	m.failures.WithLabelValues(Unprepare)
	m.failures.WithLabelValues(Allocate)
	registry.MustRegister(m.duration, m.failures,
		collector{sysfsRoot, tenantNames, state, new(inventory.CounterReader)},
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// Observe records an operation that has just ended.
func (m *Metrics) Observe(operation string, started time.Time, err error) {
	m.duration.WithLabelValues(operation).Observe(time.Since(started).Seconds())
	if err != nil {
		m.failures.WithLabelValues(operation).Inc()
	}
}

type collector struct {
	sysfsRoot   string
	tenantNames bool
	state       func() State
	counters    *inventory.CounterReader
}

// Describe says nothing, since the series depend on the hardware.
func (collector) Describe(chan<- *prometheus.Desc) {}

type sink chan<- prometheus.Metric

// add takes labels as names and values in turn.
func (s sink) add(kind prometheus.ValueType, name, help string, value float64, labels ...string) {
	var names, values []string
	for i := 0; i < len(labels); i += 2 {
		names = append(names, labels[i])
		values = append(values, labels[i+1])
	}
	metric, err := prometheus.NewConstMetric(prometheus.NewDesc(prefix+name, help, names, nil), kind, value, values...)
	if err == nil {
		s <- metric
	}
}

func (s sink) gauge(name, help string, value int, labels ...string) {
	s.add(prometheus.GaugeValue, name, help, float64(value), labels...)
}

func number(b bool) int {
	if b {
		return 1
	}
	return 0
}

func (s sink) addHealth(a inventory.Adapter) {
	for _, d := range a.Degraded {
		s.gauge("adapter_degraded", "1 for each cause by which an adapter is degraded.", 1, "adapter", a.Name, "ibdev",
			a.IBDev, "cause", string(d.Cause))
	}
	if a.Cordon != nil {
		s.gauge("adapter_cordoned", "1 for each adapter that an administrator has cordoned.", 1, "adapter", a.Name,
			"ibdev", a.IBDev)
	}
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	s := sink(out)
	state := c.state()
	s.gauge("config_valid", "0 while the DriverConfig file is wrong, and an earlier one applies.",
		number(state.ConfigValid))
	s.gauge("nri_connected", "1 while the NRI plugin is connected to the container runtime.",
		number(state.NRIConnected))
	s.gauge("exclusive_namespace_mode", "1 where an adapter works in one network namespace only.",
		number(state.Inventory.Unshared))
	s.gauge("unreadable_records", "Records of claims that are damaged, or of a newer format.", state.UnreadableRecords)

	var adapters, groups [2]int
	for _, a := range state.Offer.Adapters {
		adapters[number(a.Available())]++
	}
	for _, g := range state.Offer.Groups {
		groups[number(g.Active())]++
	}
	for i, name := range []string{"inactive", "active"} {
		s.gauge("devices", "Published devices.", adapters[i], "type", string(v1alpha1.TypeAdapter), "state", name)
		s.gauge("devices", "Published devices.", groups[i], "type", string(v1alpha1.TypeGroup), "state", name)
	}
	for _, a := range state.Inventory.Adapters {
		if a.WasActive() && !slices.Contains(state.Offer.Excluded, a.Name) {
			s.gauge("adapter_active", "0 for an adapter that was active in this boot, and is down or gone.",
				number(a.Active()), "adapter", a.Name, "ibdev", a.IBDev)
		}
		if !slices.Contains(state.Offer.Excluded, a.Name) {
			s.addHealth(a)
		}
		if !a.Gone && !a.Fake {
			s.addCounters(c.counters, c.sysfsRoot, a)
		}
	}
	for _, p := range state.Offer.Problems {
		s.gauge("adapter_problem", "1 for each adapter or card whose set-up keeps it from carrying traffic.", 1,
			"ibdev", p.IBDev, "problem", string(p.Problem), "rail", strconv.FormatBool(p.Rail))
	}
	s.addResources(state)
	s.addHolderCounts(state)
	if c.tenantNames {
		s.addHolderNames(state)
	}
}
