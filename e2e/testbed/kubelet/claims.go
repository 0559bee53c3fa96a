package kubelet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	drapb "k8s.io/kubelet/pkg/apis/dra/v1"
)

// claims prepares a claim for the first Pod that uses it, and unprepares it after the last.
type claims struct {
	client  kubernetes.Interface
	plugins *plugins

	mu       sync.Mutex
	prepared map[types.UID]*preparedClaim
}

type preparedClaim struct {
	reference *drapb.Claim
	drivers   []string
	pods      sets.Set[types.UID]
	// devices is nil until every driver has answered.
	devices []*drapb.Device
}

// use is a container's use of a claim's request, or with "" of all its requests.
type use struct{ container, claim, request string }

// usesOf also returns a use without a container for each claim, since one that no container names is prepared too.
func usesOf(pod *corev1.Pod) (uses []use, err error) {
	names := map[string]string{}
	for _, entry := range pod.Spec.ResourceClaims {
		name, _, err := resourceclaim.Name(pod, &entry)
		if err != nil {
			return nil, err
		}
		names[entry.Name] = *name
		uses = append(uses, use{claim: *name})
	}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, named := range container.Resources.Claims {
			uses = append(uses, use{container.Name, names[named.Name], named.Request})
		}
	}
	if extended := pod.Status.ExtendedResourceClaimStatus; extended != nil {
		for _, mapping := range extended.RequestMappings {
			uses = append(uses, use{mapping.ContainerName, extended.ResourceClaimName, mapping.RequestName})
		}
	}
	return uses, nil
}

// prepare returns the CDI devices of each container.
func (c *claims) prepare(ctx context.Context, pod *corev1.Pod) (map[string][]string, error) {
	uses, err := usesOf(pod)
	if err != nil {
		return nil, err
	}
	ids := map[string][]string{}
	for _, use := range uses {
		claim, err := c.client.ResourceV1().ResourceClaims(pod.Namespace).Get(ctx, use.claim, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		if !resourceclaim.IsReservedForPod(pod, claim, false) {
			return nil, fmt.Errorf("pod %s is not allowed to use ResourceClaim %s", pod.Name, claim.Name)
		}
		devices, err := c.prepareClaim(ctx, claim, pod.UID)
		if err != nil {
			return nil, err
		}
		for _, device := range devices {
			requests := device.GetRequestNames()
			if use.request == "" || len(requests) == 0 || slices.Contains(requests, use.request) {
				ids[use.container] = append(ids[use.container], device.GetCdiDeviceIds()...)
			}
		}
	}
	return ids, nil
}

func (c *claims) prepareClaim(
	ctx context.Context, claim *resourceapi.ResourceClaim, pod types.UID,
) ([]*drapb.Device, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.prepared[claim.UID]
	if p == nil {
		drivers := sets.New[string]()
		for _, result := range claim.Status.Allocation.Devices.Results {
			drivers.Insert(result.Driver)
		}
		p = &preparedClaim{
			reference: &drapb.Claim{Namespace: claim.Namespace, Name: claim.Name, Uid: string(claim.UID)},
			drivers:   sets.List(drivers), pods: sets.New[types.UID](),
		}
		c.prepared[claim.UID] = p
	}
	p.pods.Insert(pod)
	if p.devices != nil {
		return p.devices, nil
	}
	var devices []*drapb.Device
	for _, driver := range p.drivers {
		err := c.plugins.call(driver, func(plugin drapb.DRAPluginClient) error {
			response, err := plugin.NodePrepareResources(ctx,
				&drapb.NodePrepareResourcesRequest{Claims: []*drapb.Claim{p.reference}})
			result := response.GetClaims()[p.reference.GetUid()]
			devices = append(devices, result.GetDevices()...)
			return failure(err, result != nil, result.GetError())
		})
		if err != nil {
			return nil, fmt.Errorf("NodePrepareResources failed for ResourceClaim %s: %w", claim.Name, err)
		}
	}
	p.devices = devices
	return devices, nil
}

func (c *claims) unprepare(ctx context.Context, pod types.UID) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for uid, p := range c.prepared {
		if !p.pods.Has(pod) || len(p.pods) > 1 {
			p.pods.Delete(pod)
			continue
		}
		for _, driver := range p.drivers {
			err := c.plugins.call(driver, func(plugin drapb.DRAPluginClient) error {
				response, err := plugin.NodeUnprepareResources(ctx,
					&drapb.NodeUnprepareResourcesRequest{Claims: []*drapb.Claim{p.reference}})
				result := response.GetClaims()[p.reference.GetUid()]
				return failure(err, result != nil, result.GetError())
			})
			if err != nil {
				return fmt.Errorf("NodeUnprepareResources failed for ResourceClaim %s: %w", p.reference.GetName(), err)
			}
		}
		delete(c.prepared, uid)
	}
	return nil
}

func failure(callErr error, answered bool, claimErr string) error {
	switch {
	case callErr != nil:
		return callErr
	case !answered:
		return errors.New("the driver skipped it")
	case claimErr != "":
		return errors.New(claimErr)
	}
	return nil
}
