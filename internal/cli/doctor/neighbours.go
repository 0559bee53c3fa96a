package doctor

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/cli/audit"
	"github.com/fabric-dra/fabric-dra/internal/cluster"
)

// This file looks for other software that hands out the same adapters.

func (f Facts) rivals() Result {
	// A fake adapter is nobody else's.
	busIDs := map[string][]string{}
	published := f.Published()
	for _, p := range published {
		if p.IsAdapter() && p.Is(v1alpha1.AttributeExclusive) && !p.Is(v1alpha1.AttributeFake) {
			busIDs[p.Node] = append(busIDs[p.Node], p.Text(v1alpha1.StandardPCIBusID))
		}
	}
	var nodes []string
	rivals := sets.New[string]()
	for _, p := range published {
		busID := cmp.Or(p.Text(v1alpha1.StandardPCIBusID), p.Text("dra.net/pciAddress"))
		if !p.Ours() && busID != "" && slices.Contains(busIDs[p.Node], busID) {
			nodes = append(nodes, p.Node)
			rivals = rivals.Insert("the DRA driver " + p.Driver)
		}
	}
	status := Failed
	if len(nodes) == 0 {
		// A device plugin does not say which adapters it means.
		status = Warning
	}
	handedOut := f.AdaptersOfResources()
	for _, node := range f.Nodes {
		for name, amount := range node.Status.Allocatable {
			isOurs := slices.ContainsFunc(handedOut[node.Name], func(a cluster.Published) bool {
				return a.Serves(string(name))
			})
			if len(busIDs[node.Name]) > 0 && audit.IsRDMAResource(name) && !amount.IsZero() && !isOurs {
				nodes = append(nodes, node.Name)
				rivals = rivals.Insert("the device plugin of " + string(name))
			}
		}
	}
	if len(nodes) > 0 {
		return result(status, "an exclusive adapter can get a second holder from %s", cluster.Some(sets.List(rivals))).
			on(nodes).
			fix("take those adapters out of the other plugin's config, or do not make them exclusive")
	}
	return result(OK, "%d nodes have exclusive adapters, and no other plugin is seen to offer them", len(busIDs))
}

var (
	gpuPluginImage = regexp.MustCompile(`nvidia.*k8s-device-plugin`)
	// These releases turn the injection on by default: NVIDIA/k8s-device-plugin#1692.
	injectsByDefault = regexp.MustCompile(`:v?0\.19\.[0-2]($|[^0-9])`)
	hasVersion       = regexp.MustCompile(`:v?\d+\.\d+\.\d+`)
)

// injectsEveryNode cannot tell for an image without a version, or a variable that is set elsewhere.
func injectsEveryNode(c corev1.Container) (injects, known bool) {
	// A flag wins over a variable, and that over the default.
	injects = injectsByDefault.MatchString(c.Image)
	known = hasVersion.MatchString(c.Image) && len(c.EnvFrom) == 0
	for _, variable := range c.Env {
		if value, err := strconv.ParseBool(variable.Value); variable.Name == "MOFED_ENABLED" {
			injects, known = value, err == nil
		}
	}
	for arg := range strings.FieldsSeq(strings.Join(slices.Concat(c.Command, c.Args), " ")) {
		if name, value, _ := strings.Cut(strings.TrimLeft(arg, "-"), "="); name == "mofed-enabled" {
			injects, _ = strconv.ParseBool(cmp.Or(value, "true"))
			known = true
		}
	}
	return injects, known
}

func (f Facts) gpuPlugin() Result {
	if f.DaemonSetsProblem != nil {
		return unread(f.DaemonSetsProblem)
	}
	found := result(OK, "there is no NVIDIA device plugin")
	for _, set := range f.DaemonSets {
		for _, c := range set.Spec.Template.Spec.Containers {
			// The image also holds feature discovery, the MPS daemon and a config manager.
			runs := strings.Join(slices.Concat(c.Command, c.Args), " ")
			isPlugin := gpuPluginImage.MatchString(c.Image) &&
				(len(c.Command) == 0 || strings.Contains(runs, "nvidia-device-plugin")) ||
				strings.HasPrefix(c.Name, "nvidia-device-plugin") && !strings.Contains(c.Name, "sidecar")
			if !isPlugin {
				continue
			}
			switch injects, known := injectsEveryNode(c); {
			case !known:
				found = result(Unknown, "DaemonSet %s/%s does not show its version or its MOFED_ENABLED", set.Namespace,
					set.Name).fix("set MOFED_ENABLED=false on it")
			case injects:
				return result(Failed, "DaemonSet %s/%s gives every container with a GPU all of "+
					"/dev/infiniband/uverbs*, whatever it has claimed", set.Namespace, set.Name).
					fix("set MOFED_ENABLED=false on it; that is the default again from v0.19.3")
			case found.Status == OK:
				found.Message = "the NVIDIA device plugin's version, variables and flags leave the uverbs files alone"
			}
		}
	}
	return found
}
