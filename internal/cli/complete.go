package cli

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fabric-dra/fabric-dra/internal/cluster"
	"github.com/fabric-dra/fabric-dra/internal/listing"
)

// The Complete methods return the candidates for a word. A shell has no place for their errors.

// CompleteNode also takes the last of a list with commas.
func (c *Client) CompleteNode(ctx context.Context, word string) (names []string) {
	earlier := word[:strings.LastIndex(word, ",")+1]
	_ = listing.Each(ctx, c.api.CoreV1().Nodes().List, metav1.ListOptions{}, func(n *corev1.Node) {
		names = append(names, earlier+n.Name)
	})
	return names
}

// CompleteNamespace lists them all.
func (c *Client) CompleteNamespace(ctx context.Context, _ string) (names []string) {
	_ = listing.Each(ctx, c.api.CoreV1().Namespaces().List, metav1.ListOptions{}, func(n *corev1.Namespace) {
		names = append(names, n.Name)
	})
	return names
}

// CompleteClass lists this driver's.
func (c *Client) CompleteClass(ctx context.Context, _ string) (names []string) {
	state, _ := c.read(ctx, c.classes)
	for _, class := range state.Classes {
		if cluster.IsOurClass(class) {
			names = append(names, class.Name)
		}
	}
	return names
}

// CompleteObject gives the kinds that Why takes, and after the slash their objects.
func (c *Client) CompleteObject(ctx context.Context, word string) (names []string) {
	switch kind, _, hasKind := strings.Cut(word, "/"); {
	case !hasKind:
		return []string{"pod/", "modeldeployment/", "kvcachebackend/"}
	case resourceOf(kind) == resourcePods:
		_ = listing.Each(ctx, c.api.CoreV1().Pods(c.namespace).List, metav1.ListOptions{}, func(p *corev1.Pod) {
			names = append(names, kind+"/"+p.Name)
		})
	case resourceOf(kind) != "":
		var objects metav1.PartialObjectMetadataList
		_ = c.getOurs(ctx, resourceOf(kind), "", &objects)
		for _, object := range objects.Items {
			names = append(names, kind+"/"+object.Name)
		}
	}
	return names
}
