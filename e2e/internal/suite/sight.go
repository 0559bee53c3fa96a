package suite

import (
	"slices"
	"strings"
)

// Look is a script that prints what its container has been given. It must be the container's
// first process, so that the memlock limit is the hook's even without NRI.
const Look = `
for path in /dev/null /dev/infiniband/* /host-devices/*; do
  [ -c "$path" ] || continue
  if said=$(exec 2>&1; : <>"$path"); then echo "open $path opened"; else echo "open $path ${said##*: }"; fi
done
for node in /sys/class/infiniband_verbs/uverbs*; do echo "verbs $(<"$node/ibdev") ${node##*/}"; done
for name in "${!FABRIC_DEVICE_@}"; do echo "granted ${!name} $name"; done
echo "memlock - $(ulimit -S -l)"
echo "looked - -"
`

// LookAndStay is Look, in a container that then keeps its claims.
const LookAndStay = Look + "exec sleep infinity"

// What opening a node can give.
const (
	Opened = "opened"
	EPERM  = "Operation not permitted"
	// ENXIO means that the device cgroup let the open pass, and no driver has the number.
	ENXIO = "No such device or address"
)

// Sight is what Look saw.
type Sight struct {
	// Open maps each device node to Opened, or to the error.
	Open map[string]string
	// Verbs maps every adapter of the host to the name of its verbs node.
	Verbs map[string]string
	// Granted lists the ibdevs that the driver's variables name.
	Granted []string
	// Memlock is "unlimited", or in KiB.
	Memlock string
}

// Sight waits until a container has run Look.
func (ns *Namespace) Sight(pod, container string) Sight {
	ns.t.Helper()
	sight := Sight{Open: map[string]string{}, Verbs: map[string]string{}}
	for line := range strings.Lines(ns.AwaitLog(pod, container, "looked")) {
		kind, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		switch subject, value, _ := strings.Cut(rest, " "); kind {
		case "open":
			sight.Open[subject] = value
		case "verbs":
			sight.Verbs[subject] = value
		case "granted":
			sight.Granted = append(sight.Granted, subject)
		case "memlock":
			sight.Memlock = value
		}
	}
	return sight
}

// Opens lists the adapters whose verbs node in /dev/infiniband opened.
func (s Sight) Opens() []string {
	var ibdevs []string
	for ibdev, node := range s.Verbs {
		if s.Open["/dev/infiniband/"+node] == Opened {
			ibdevs = append(ibdevs, ibdev)
		}
	}
	slices.Sort(ibdevs)
	return ibdevs
}
