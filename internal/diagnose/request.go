package diagnose

import (
	"fmt"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
)

// request is a claim's request, or one of its alternatives.
type request struct {
	claim, name, class string
	selectors          []resourceapi.DeviceSelector
	count              int
}

func (r request) String() string { return fmt.Sprintf("request %s of claim %s", r.name, r.claim) }

// seemsOurs goes by names, for want of the class. The operator calls its requests fabric, or fabric-0 and so on.
func (r request) seemsOurs() bool {
	return isOurName(r.class) || strings.HasPrefix(r.name+"-", "fabric-")
}

func requestsOf(claim *resourceapi.ResourceClaim, r resourceapi.DeviceRequest) (alternatives []request) {
	if e := r.Exactly; e != nil {
		return []request{{claim.Name, r.Name, e.DeviceClassName, e.Selectors, max(1, int(e.Count))}}
	}
	for _, sub := range r.FirstAvailable {
		name := r.Name + "/" + sub.Name
		alternatives = append(alternatives, request{
			claim.Name, name, sub.DeviceClassName, sub.Selectors, max(1, int(sub.Count)),
		})
	}
	return alternatives
}

func allRequests(claims ...*resourceapi.ResourceClaim) (all []request) {
	for _, claim := range claims {
		for _, r := range claim.Spec.Devices.Requests {
			all = append(all, requestsOf(claim, r)...)
		}
	}
	return all
}

// causeOfAll is that of a fault which may lie with any of the requests.
func causeOfAll(requests []request, isOurs func(request) bool) Cause {
	if len(requests) == 0 || slices.ContainsFunc(requests, func(r request) bool { return !isOurs(r) }) {
		return Unknown
	}
	return Fabric
}

// MissingClass is the verdict on a request, by its name, for a class that does not exist.
func MissingClass(name, class string) *Verdict {
	cause := causeOfAll([]request{{name: name, class: class}}, request.seemsOurs)
	return New(NoSuchClass, cause, "there is no DeviceClass %s, which the request %s names", class, name).
		Advise("name one that exists, or turn this one on in its driver's chart")
}
