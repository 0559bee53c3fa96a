package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/internal/listing"
	"github.com/fabric-dra/fabric-dra/internal/podstate"
	"github.com/fabric-dra/fabric-dra/internal/version"
)

// component is a program, or those of its ready Pods that have one image.
type component struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	Image   string `json:"image,omitempty"`
	Pods    int    `json:"pods,omitempty"`
}

// ClientVersion prints that of this program, and needs no cluster.
func (o Output) ClientVersion() error { return o.printComponents(nil) }

// Version also prints what runs in the cluster. During an upgrade, the driver has two lines.
func (c *Client) Version(ctx context.Context) error {
	running := map[component]int{}
	ours := metav1.ListOptions{
		LabelSelector: "app.kubernetes.io/name=fabric-dra,app.kubernetes.io/component in (driver, operator)",
	}
	err := listing.Each(ctx, c.api.CoreV1().Pods("").List, ours, func(pod *corev1.Pod) {
		if pod.DeletionTimestamp == nil && podstate.IsReady(pod) {
			name := pod.Labels["app.kubernetes.io/component"]
			// A mesh may have put its own container first.
			own := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == name })
			image := pod.Spec.Containers[max(own, 0)].Image
			running[component{Name: name, Version: tagOf(image), Image: image}]++
		}
	})
	if err != nil {
		return cmp.Or(c.ClientVersion(), fmt.Errorf("read the cluster's version: %w; --client does without it", err))
	}
	components := slices.SortedFunc(maps.Keys(running), func(a, b component) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Image, b.Image))
	})
	for i := range components {
		components[i].Pods = running[components[i]]
	}
	if len(components) == 0 {
		c.Note("The cluster has no ready Pod of fabric-dra.")
	}
	return c.printComponents(components)
}

// tagOf returns "" for an image that has only a digest.
func tagOf(image string) string {
	name, _, _ := strings.Cut(image, "@")
	_, tag, _ := strings.Cut(name[strings.LastIndex(name, "/")+1:], ":")
	return tag
}

func (o Output) printComponents(others []component) error {
	components := append([]component{{Name: "client", Version: version.String()}}, others...)
	if o.isData() {
		return printData(o, "VersionList", components)
	}
	t := newTable("COMPONENT", "VERSION", "PODS", "IMAGE")
	for _, c := range components {
		pods := ""
		if c.Pods > 0 {
			pods = fmt.Sprint(c.Pods)
		}
		t.add(neutral, c.Name, c.Version, pods, c.Image)
	}
	return o.printTable(t)
}
