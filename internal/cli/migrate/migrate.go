// Package migrate turns the set-up of the RDMA shared and EFA device plugins into chart values. It has no client.
package migrate

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/cli/audit"
	"github.com/fabric-dra/fabric-dra/internal/cluster"
)

// The plugins that the driver can replace.
const (
	SharedPlugin = "the RDMA shared device plugin"
	EFAPlugin    = "the EFA device plugin"
)

const efaResource = "vpc.amazonaws.com/efa"

// PluginOf returns which of them a DaemonSet runs, or "".
func PluginOf(set *appsv1.DaemonSet) string {
	for _, c := range set.Spec.Template.Spec.Containers {
		switch text := c.Name + " " + c.Image; {
		case strings.Contains(text, "rdma-shared-dev-plugin") || strings.Contains(text, "rdma-shared-dp"):
			return SharedPlugin
		case strings.Contains(text, "efa-k8s-device-plugin"):
			return EFAPlugin
		}
	}
	return ""
}

// Plan gathers what the old plugins serve. The zero value is ready.
type Plan struct {
	Resources []v1alpha1.ExtendedResource
	// LeftOut is all that could not be translated.
	LeftOut []string
	// DaemonSets are those of the old plugins, as NAMESPACE/NAME.
	DaemonSets []string

	configs int
}

func (p *Plan) leaveOut(format string, args ...any) {
	p.LeftOut = append(p.LeftOut, fmt.Sprintf(format, args...))
}

func (p *Plan) index(name string) int {
	return slices.IndexFunc(p.Resources, func(r v1alpha1.ExtendedResource) bool { return r.Name == name })
}

func (p *Plan) add(place string, resource v1alpha1.ExtendedResource) {
	switch i := p.index(resource.Name); {
	case i >= 0 && !reflect.DeepEqual(p.Resources[i], resource):
		p.leaveOut("%s: an earlier entry has that name and differs, and all nodes share one config; "+
			"write a selector that fits both", place)
	case i < 0 && len(p.Resources) == v1alpha1.MaxExtendedResources:
		p.leaveOut("%s: it is past the limit of %d resources", place, v1alpha1.MaxExtendedResources)
	case i < 0:
		p.Resources = append(p.Resources, resource)
	}
}

// AddDaemonSet notes an old plugin.
func (p *Plan) AddDaemonSet(set *appsv1.DaemonSet) {
	p.DaemonSets = append(p.DaemonSets, set.Namespace+"/"+set.Name)
	if PluginOf(set) == EFAPlugin {
		p.addEFA()
	}
}

func (p *Plan) addEFA() {
	p.add(efaResource, v1alpha1.ExtendedResource{
		Name: efaResource, Unit: v1alpha1.UnitAdapter, Group: string(v1alpha1.LinkEFA),
	})
}

// AddNodes takes what the Nodes advertise and no config has explained. Call it last.
func (p *Plan) AddNodes(nodes []corev1.Node) {
	advertisers := map[string][]string{}
	for _, node := range nodes {
		for name, amount := range node.Status.Capacity {
			// NVIDIA's operator gives this name to functions that the SR-IOV plugin hands out.
			if (audit.IsRDMAResource(name) || name == "nvidia.com/hostdev") && !amount.IsZero() &&
				p.index(string(name)) < 0 {
				advertisers[string(name)] = append(advertisers[string(name)], node.Name)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(advertisers)) {
		if name == efaResource {
			p.addEFA()
			continue
		}
		p.leaveOut("%s, on %s: no config tells which adapters it has. If it is the shared plugin's, "+
			"give its config with -f; "+
			"if a unit is a function that moves into the Pod, as with SR-IOV, keep that plugin", name,
			cluster.Some(advertisers[name]))
	}
}

// Values are the chart's.
type Values struct {
	Driver struct {
		Config struct {
			ExtendedResources []v1alpha1.ExtendedResource `json:"extendedResources"`
		} `json:"config"`
	} `json:"driver"`
}

// Values returns those that serve the plan's resources.
func (p *Plan) Values() (values Values) {
	values.Driver.Config.ExtendedResources = p.Resources
	return values
}

// Steps are what an administrator does with the values, a line each.
func (p *Plan) Steps() []string {
	remove := "Uninstall the old plugin."
	if len(p.DaemonSets) > 0 {
		remove = "Uninstall the old plugin, by whatever installed DaemonSet " +
			strings.Join(p.DaemonSets, " and ") + "."
	}
	steps := []string{
		"1. Save this as migrate.yaml, and give it to the chart beside your other values. " +
			"Running Pods keep their devices.",
		"     helm upgrade --install fabric-dra CHART --namespace kube-system --reuse-values --values migrate.yaml",
		"2. See that each resource has the adapters that you expect:",
		"     kubectl fabric devices",
		"   Under a bond, an adapter's netdev is the bond: in a selector, " +
			"write bond0 for the plugin's ens1f0np0 before step 1.",
		"3. " + remove + " Then run `kubectl fabric doctor`.",
		"4. New Pods get the memlock limit, and need no IPC_LOCK. " +
			"`kubectl fabric audit` lists those that still have it.",
	}
	if p.configs > 0 {
		steps = append(steps, "",
			"The shared plugin does three things that these values do not:",
			"- It gives every Pod umad, which can reconfigure a subnet. If your programs need it, add `management: "+
				"[umad]` to the resource.",
			"- It brings its netdevs up when it starts. The host's own network set-up must do that.",
			"- It hands out ports that are down. Here a resource has no healthy unit while one of its adapters is.")
	}
	return steps
}
