package render

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// CheckModel returns the mistakes that Model cannot see in a Pod, a line for each. Whether a variable of UCX or
// libfabric does harm depends on spec.transfer, and a router that does not run has no Pod.
func CheckModel(md *v1alpha1.ModelDeployment, binding *v1alpha1.Binding) error {
	m := newModel(md, binding, Options{})
	var mistakes mistakeList
	for i, role := range m.Roles {
		if role.Fabric.Access != v1alpha1.AccessRequired {
			continue
		}
		at := fmt.Sprintf("spec.roles[%d]", i)
		m.checkLibraries(&mistakes, at, role.Env)
		// Model reports why an overlay cannot be read.
		if overlay, _ := readOverlay(role.Workload); overlay != nil {
			m.checkLibraries(&mistakes, containerAt(at, "containers", Engine),
				containerNamed(overlay.Spec.Containers, Engine).Env)
		}
	}
	if unused := m.Router.PodTemplate; !m.split && unused != nil && len(unused.Raw) > 0 {
		for _, mistake := range checkShape(unused.Raw) {
			mistakes.addf("spec.router.podTemplate", "%v", mistake)
		}
	}
	return errors.Join(mistakes...)
}

// checkLibraries is for the variables of an engine on the fabric.
func (m model) checkLibraries(mistakes *mistakeList, at string, env []corev1.EnvVar) {
	protocol := m.fabric().Protocol
	// The claim names the adapters to the library below NIXL.
	var exported v1alpha1.Library
	if m.Transfer.Connector == v1alpha1.ConnectorNIXL && onFabric(m.Transfer.Protocol) {
		exported = fabricOf(protocol).nixlLibrary
	}
	for _, e := range env {
		switch {
		case e.Name == "UCX_TLS" && m.Transfer.Protocol != v1alpha1.ProtocolTCP && !leavesUCXTheFabric(e):
			mistakes.addf(at+".env",
				"UCX_TLS must be seen to leave UCX a transport on the fabric; use a value such as rc,cuda_copy")
		case e.Name == "UCX_NET_DEVICES" && exported == v1alpha1.LibraryUCX && !hasValue(e, "all"),
			e.Name == "FI_EFA_IFACE" && exported == v1alpha1.LibraryLibfabric && !hasValue(e, "all"):
			mistakes.addf(at+".env", "%s %s", e.Name, setByClaim)
		case e.Name == "FI_PROVIDER" && protocol == v1alpha1.ProtocolEFA && !leavesLibfabricEFA(e):
			mistakes.addf(at+".env", "FI_PROVIDER must be seen to leave libfabric the provider efa; remove it")
		}
	}
}

// selection reads a variable that lists what to use or, after ^, what not to use.
func selection(e corev1.EnvVar) (names []string, excludes, visible bool) {
	value, visible := visibleValue(e)
	value, excludes = strings.CutPrefix(value, "^")
	return strings.Split(value, ","), excludes, visible
}

// A backslash turns aliases off. A transport with :aux only sets connections up, and does not match.
var ucxOnFabric = regexp.MustCompile(`^\\?(all|ib|srd|(rc|dc|ud)(_(v|x|verbs|mlx5))?)$`)

func leavesUCXTheFabric(e corev1.EnvVar) bool {
	names, excludes, visible := selection(e)
	if excludes {
		return visible && !slices.Contains(names, "ib") && !containsAll(names, []string{"rc", "dc", "ud"})
	}
	return visible && slices.ContainsFunc(names, ucxOnFabric.MatchString)
}

func leavesLibfabricEFA(e corev1.EnvVar) bool {
	names, excludes, visible := selection(e)
	return visible && slices.Contains(names, "efa") != excludes
}
