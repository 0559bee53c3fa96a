package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/internal/cli/audit"
	"github.com/fabric-dra/fabric-dra/internal/listing"
)

// AuditOptions are those of `kubectl fabric audit`.
type AuditOptions struct {
	// All also lists Pods with no sign of RDMA but privileged, IPC_LOCK or all of /dev.
	All       bool
	Resources []string
}

// Audit lists the Pods that reach for RDMA without a grant of ours. It works on a cluster without DRA.
func (c *Client) Audit(ctx context.Context, options AuditOptions) error {
	// Nodes only tell EFA from the rest, and a tenant may not read them.
	nodes := map[string]*corev1.Node{}
	err := listing.Each(ctx, c.api.CoreV1().Nodes().List, metav1.ListOptions{}, func(n *corev1.Node) {
		nodes[n.Name] = &corev1.Node{Spec: n.Spec}
	})
	if err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	state, err := c.read(ctx, c.ourSlices(""))
	if err != nil && !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
		return err
	}
	handedOut := state.AdaptersOfResources()
	handedOut[""] = slices.Concat(slices.Collect(maps.Values(handedOut))...)
	namespace := metav1.NamespaceAll
	if c.namespaceGiven {
		namespace = c.namespace
	}
	var findings []audit.Finding
	hidden := 0
	err = listing.Each(ctx, c.api.CoreV1().Pods(namespace).List, metav1.ListOptions{}, func(pod *corev1.Pod) {
		switch f := audit.Of(pod, nodes[pod.Spec.NodeName], handedOut[pod.Spec.NodeName], options.Resources); {
		case f == nil:
		case f.Certain || options.All || !isSystem(pod):
			findings = append(findings, *f)
		default:
			hidden++
		}
	})
	if err == nil {
		err = c.printFindings(findings)
	}
	if hidden > 0 {
		c.Note("Left out: %d Pods of DaemonSets and static Pods with no sign of RDMA but their privileges; "+
			"--all lists them.", hidden)
	}
	if err == nil && len(findings) > 0 {
		return Faulty
	}
	return err
}

// isSystem is true for the node agents that every cluster has, and which are privileged for other reasons.
func isSystem(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && (owner.Kind == "DaemonSet" || owner.Kind == "Node")
}

func (o Output) printFindings(findings []audit.Finding) error {
	if o.isData() {
		return printData(o, "AuditFindingList", findings)
	}
	if len(findings) == 0 {
		o.Note("No Pod reaches for RDMA by hostPath, privileged, IPC_LOCK or another plugin's extended resource.")
		return nil
	}
	t := newTable("NAMESPACE", "POD", "+OWNER", "+CONTAINERS", "REACHES BY", "NOTE", "CLAIM INSTEAD")
	classes := map[string]bool{}
	for _, f := range findings {
		var ways, containers []string
		for _, reach := range f.Reaches {
			ways = append(ways, reach.String())
			containers = append(containers, reach.Container)
		}
		slices.Sort(ways)
		note, colour := "", neutral
		switch {
		case f.Denied:
			note, colour = "mounted, not granted", bad
		case f.HasClaim:
			note = "has a grant; ask `why`"
		case !f.Certain:
			note = "may not be for RDMA"
		}
		classes[f.Class()] = true
		t.add(colour, f.Namespace, f.Pod, f.Owner, strings.Join(slices.Compact(containers), ","),
			strings.Join(slices.Compact(ways), ", "), note, f.Class())
	}
	err := o.printTable(t)
	for _, class := range slices.Sorted(maps.Keys(classes)) {
		fmt.Fprintf(o.Notes, replacement, class)
	}
	return err
}

const replacement = `
To claim %[1]s, create this in the Pod's namespace:
  apiVersion: resource.k8s.io/v1
  kind: ResourceClaimTemplate
  metadata: {name: fabric}
  spec: {spec: {devices: {requests: [{name: fabric, exactly: {deviceClassName: %[1]s}}]}}}
Then remove what the Pod reaches by, and add
  to its spec:       resourceClaims: [{name: fabric, resourceClaimTemplateName: fabric}]
  to the container:  resources: {claims: [{name: fabric}]}
`
