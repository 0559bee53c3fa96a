package metrics

import (
	"path"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
	"github.com/fabric-dra/fabric-dra/internal/ibsysfs"
)

// source is a file of a port, and what one of its units is worth.
type source struct {
	file  string
	scale float64
}

// Each has the standard counter first, which counts words of 4 bytes, and then a driver's own.
var portTotals = []struct {
	name, help string
	sources    []source
}{
	{"port_transmit_bytes_total", "Bytes that the port has sent.", []source{
		{"counters/port_xmit_data", 4}, {"hw_counters/tx_bytes", 1},
	}},
	{"port_receive_bytes_total", "Bytes that the port has received.", []source{
		{"counters/port_rcv_data", 4}, {"hw_counters/rx_bytes", 1},
	}},
	{"port_transmit_packets_total", "Packets that the port has sent.", []source{
		{"counters/port_xmit_packets", 1}, {"hw_counters/tx_pkts", 1}, {"hw_counters/sent_pkts", 1},
	}},
	{"port_receive_packets_total", "Packets that the port has received.", []source{
		{"counters/port_rcv_packets", 1}, {"hw_counters/rx_pkts", 1}, {"hw_counters/rcvd_pkts", 1},
	}},
	{"port_link_downs_total", "Times that the link has gone down.", []source{
		{"counters/link_downed", 1}, {"hw_counters/link_downed", 1},
	}},
}

var portErrors = []string{
	"counters/symbol_error", "counters/port_rcv_errors", "counters/port_xmit_discards", "counters/link_error_recovery",
	"counters/local_link_integrity_errors", "counters/excessive_buffer_overrun_errors",
	// mlx5
	"hw_counters/out_of_buffer", "hw_counters/packet_seq_err", "hw_counters/local_ack_timeout_err",
	// EFA
	"hw_counters/rx_drops", "hw_counters/retrans_timeout_events", "hw_counters/unresponsive_remote_events",
	"hw_counters/rdma_read_wr_err", "hw_counters/rdma_write_wr_err",
	// Soft-RoCE
	"hw_counters/send_err", "hw_counters/retry_exceeded_err",
}

func (s sink) addCounters(reader *inventory.CounterReader, sysfsRoot string, a inventory.Adapter) {
	for _, p := range a.Ports {
		port := strconv.Itoa(p.Number)
		read := func(file string) (float64, bool) {
			count, found := reader.Read(ibsysfs.Open(sysfsRoot, a.IBDev).Path("ports", port, file))
			return float64(count), found
		}
		for _, total := range portTotals {
			for _, from := range total.sources {
				if count, found := read(from.file); found {
					s.add(prometheus.CounterValue, total.name, total.help, count*from.scale, "adapter", a.Name, "ibdev",
						a.IBDev, "port", port)
					break
				}
			}
		}
		for _, file := range portErrors {
			if count, found := read(file); found {
				s.add(prometheus.CounterValue, "port_errors_total",
					"Errors and drops, by the kernel's name of the counter.", count,
					"adapter", a.Name, "ibdev", a.IBDev, "port", port, "counter", path.Base(file))
			}
		}
	}
}
