package failover

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/diagnose"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
)

// engineFrom takes a role type and words: failed an hour ago, blipped a second ago, out for an hour, justOut, unready.
func engineFrom(n int, text string, now time.Time) diagnose.Pod {
	words := strings.Fields(text)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(n), UID: types.UID(fmt.Sprint(n)), Labels: map[string]string{
		render.LabelComponent: render.Engine, v1alpha1.LabelRole: words[0], render.LabelRoleType: words[0],
	}}}
	if !slices.Contains(words, "unready") {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	}
	claim := new(resourceapi.ResourceClaim)
	for _, word := range words {
		ago := map[string]time.Duration{"failed": time.Hour, "out": time.Hour, "blipped": time.Second, "justOut": time.Second}[word]
		switch word {
		case "failed", "blipped":
			claim.Status.Devices = []resourceapi.AllocatedDeviceStatus{{Driver: v1alpha1.DriverName, Conditions: []metav1.Condition{
				{Type: v1alpha1.ConditionHealthy, Status: metav1.ConditionFalse, LastTransitionTime: metav1.NewTime(now.Add(-ago))},
			}}}
		case "out", "justOut":
			pod.Labels[render.LabelRoleType] = RoleType(pod, true)
			pod.Annotations = map[string]string{AnnotationOutSince: now.Add(-ago).Format(time.RFC3339)}
		}
	}
	return diagnose.Pod{Pod: pod, Claims: map[string]*resourceapi.ResourceClaim{"fabric": claim}}
}

func TestDecide(t *testing.T) {
	const restart, ignore = v1alpha1.OnFailureRestart, v1alpha1.OnFailureIgnore
	now := time.Unix(1e9, 0).UTC()
	for name, c := range map[string]struct {
		policy        v1alpha1.FailurePolicy
		engines, want string
		missing       int
	}{
		"all well":                     {engines: "both, both"},
		"one fails":                    {engines: "both, both failed", want: "out 1"},
		"it stays out":                 {engines: "both, both failed out"},
		"its link is back":             {engines: "both, both justOut", want: "back 1"},
		"the only one":                 {engines: "both failed"},
		"all fail":                     {engines: "both failed, both failed out", want: "back 1"},
		"the other is still loading":   {engines: "both unready, both failed"},
		"the other is then lost":       {engines: "both unready, both failed out", want: "back 1"},
		"no other of its type":         {engines: "prefill, decode failed, prefill failed", want: "out 2"},
		"its routers are replaced":     {engines: "prefill, prefill failed out", want: "routers"},
		"and not every few seconds":    {engines: "prefill, prefill justOut", want: "routers recheck 59s"},
		"unless it is needed":          {engines: "prefill failed, prefill justOut", want: "back 1"},
		"ignored":                      {policy: ignore, engines: "both, both failed, both failed out", want: "back 2"},
		"replaced":                     {policy: restart, engines: "both, both failed out", want: "evict 1"},
		"not for a blip":               {policy: restart, engines: "both, both blipped", want: "out 1 recheck 29s"},
		"one at a time":                {policy: restart, engines: "both, both failed out, both failed out", want: "evict 1"},
		"after the last one is ready":  {policy: restart, engines: "both, both unready, both failed out"},
		"and after it has been made":   {policy: restart, engines: "both, both failed out", missing: 1},
		"while another still serves":   {policy: restart, engines: "both failed, both failed", want: "evict 0"},
		"never the last ready one":     {policy: restart, engines: "both failed"},
		"but one that serves nobody":   {policy: restart, engines: "both failed, both failed unready", want: "evict 1"},
		"the last one, if it is stuck": {policy: restart, engines: "both failed unready", want: "evict 0"},
	} {
		var pods []diagnose.Pod
		for n, text := range strings.Split(c.engines, ", ") {
			pods = append(pods, engineFrom(n, text, now))
		}
		roles := []v1alpha1.Role{{Name: "both", Fabric: v1alpha1.RoleFabric{OnFailure: c.policy}}}
		plan := Decide(roles, map[string]int{"both": len(pods) + c.missing}, pods, now)
		var got []string
		for i, pods := range [][]diagnose.Pod{plan.TakeOut, plan.PutBack, plan.Evict} {
			for _, p := range pods {
				got = append(got, []string{"out", "back", "evict"}[i], p.Name)
			}
		}
		if plan.RoutersSince != "" {
			got = append(got, "routers")
		}
		if plan.Recheck > 0 {
			got = append(got, "recheck", plan.Recheck.String())
		}
		assert.Equal(t, c.want, strings.Join(got, " "), name)
	}
}

func TestTwoRolesDoNotEvictTheLastEnginesOfATypeTogether(t *testing.T) {
	now := time.Unix(1e9, 0)
	restart := v1alpha1.RoleFabric{OnFailure: v1alpha1.OnFailureRestart}
	pods := []diagnose.Pod{engineFrom(0, "both failed", now), engineFrom(1, "both failed", now)}
	pods[1].Labels[v1alpha1.LabelRole] = "other"
	roles := []v1alpha1.Role{{Name: "both", Fabric: restart}, {Name: "other", Fabric: restart}}
	assert.Len(t, Decide(roles, map[string]int{"both": 1, "other": 1}, pods, now).Evict, 1)
}
