package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// Degradation is why an adapter is degraded.
type Degradation struct {
	Causes []v1alpha1.DegradedCause `json:"causes"`
	// Detail and Since are those of the first cause.
	Detail string `json:"detail"`
	Since  string `json:"since"`
}

func (d Degradation) String() string {
	var causes []string
	for _, cause := range d.Causes {
		causes = append(causes, string(cause))
	}
	return fmt.Sprintf("degraded since %s by %s (%s)", d.Since, strings.Join(causes, " and "), d.Detail)
}

// Degradation is nil for a group, and for an adapter that is not degraded.
func (p Published) Degradation() *Degradation {
	causes := p.Text(v1alpha1.AttributeDegradedBy)
	if causes == "" {
		return nil
	}
	d := &Degradation{Detail: p.Text(v1alpha1.AttributeDegradedDetail), Since: p.Text(v1alpha1.AttributeDegradedSince)}
	for cause := range strings.SplitSeq(causes, ",") {
		d.Causes = append(d.Causes, v1alpha1.DegradedCause(cause))
	}
	return d
}

// TellsHealth is false for a device of a driver that is older than this program, and says only whether it is active.
func (p Published) TellsHealth() bool { return p.Text(v1alpha1.AttributeDegraded) != "" }

// Trouble is what keeps one adapter from full service.
type Trouble struct {
	Node, Adapter string
	// Down, Gone and Degraded are faults. Cordon is not nil for an adapter that an administrator has taken out.
	Down, Gone bool
	Degraded   *Degradation
	Cordon     *v1alpha1.Cordon
}

// The reasons of troubles, the gravest first. They are also verdicts of `why`, and reasons of a Node's condition.
const (
	ReasonGone     = string(v1alpha1.ReasonDeviceMissing)
	ReasonDown     = string(v1alpha1.ReasonPortDown)
	ReasonDegraded = "Degraded"
	ReasonCordoned = "Cordoned"
)

// Reason is Cordoned whatever else is wrong: a link is expected to go down during maintenance.
func (t Trouble) Reason() string {
	switch {
	case t.Cordon != nil:
		return ReasonCordoned
	case t.Gone:
		return ReasonGone
	case t.Down:
		return ReasonDown
	}
	return ReasonDegraded
}

// String is such as "mlx5_0 is down".
func (t Trouble) String() string {
	var states []string
	if t.Gone {
		states = append(states, "gone")
	} else if t.Down {
		states = append(states, "down")
	}
	if t.Degraded != nil {
		states = append(states, t.Degraded.String())
	}
	if t.Cordon != nil {
		states = append(states, t.Cordon.String())
	}
	return t.Adapter + " is " + strings.Join(states, ", and ")
}

// Fix says what to do.
func (t Trouble) Fix() string {
	switch t.Reason() {
	case ReasonCordoned:
		return fmt.Sprintf("once the work is done, run `kubectl fabric uncordon %s %s`", t.Node, t.Adapter)
	case ReasonGone:
		return "look at the logs of the node's driver and kernel"
	case ReasonDown:
		return MendPort
	}
	return t.Degraded.Causes[0].Fix()
}

// MendPort is the fix for a port that is down.
const MendPort = "check the cable, the switch port, the host's netdev on RoCE, and the subnet manager on InfiniBand"

// Troubles returns those among one node's devices, the gravest first. The Node's annotations add what a cordon is for.
func Troubles(devices []Published, annotations map[string]string) (all []Trouble) {
	cordons := v1alpha1.CordonsOf(annotations)
	for _, p := range devices {
		for ibdev := range strings.FieldsFuncSeq(p.Text(v1alpha1.AttributeMissing), func(r rune) bool {
			return r == ','
		}) {
			if !slices.ContainsFunc(all, func(t Trouble) bool { return t.Gone && t.Adapter == ibdev }) {
				all = append(all, Trouble{Node: p.Node, Adapter: ibdev, Gone: true, Cordon: cordonOf(ibdev, cordons)})
			}
		}
		if !p.IsAdapter() {
			continue
		}
		t := Trouble{Node: p.Node, Adapter: p.Text(v1alpha1.AttributeIBDev), Degraded: p.Degradation()}
		t.Down = p.Text(v1alpha1.AttributeInactiveReason) == string(v1alpha1.InactivePortDown)
		if p.Is(v1alpha1.AttributeCordoned) {
			t.Cordon = new(cordons[p.Name])
		}
		if t.Down || t.Degraded != nil || t.Cordon != nil {
			all = append(all, t)
		}
	}
	order := []string{ReasonGone, ReasonDown, ReasonDegraded, ReasonCordoned}
	slices.SortFunc(all, func(a, b Trouble) int {
		return cmp.Or(slices.Index(order, a.Reason())-slices.Index(order, b.Reason()),
			strings.Compare(a.Adapter, b.Adapter))
	})
	return all
}

func cordonOf(ibdev string, cordons map[string]v1alpha1.Cordon) *v1alpha1.Cordon {
	for adapter, cordon := range cordons {
		if cordon.IBDev == ibdev || adapter == ibdev {
			return &cordon
		}
	}
	return nil
}

// Describe joins the first few troubles.
func Describe(troubles []Trouble) string {
	const shown = 4
	var parts []string
	for _, t := range troubles[:min(len(troubles), shown)] {
		parts = append(parts, t.String())
	}
	if more := len(troubles) - shown; more > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(parts, "; ")
}

// Troubles returns those of all nodes, by node.
func (s State) Troubles() map[string][]Trouble {
	devices, annotations := map[string][]Published{}, map[string]map[string]string{}
	for _, p := range s.Published() {
		if p.Ours() {
			devices[p.Node] = append(devices[p.Node], p)
		}
	}
	for _, node := range s.Nodes {
		annotations[node.Name] = node.Annotations
	}
	troubles := map[string][]Trouble{}
	for node, own := range devices {
		if found := Troubles(own, annotations[node]); len(found) > 0 {
			troubles[node] = found
		}
	}
	return troubles
}
