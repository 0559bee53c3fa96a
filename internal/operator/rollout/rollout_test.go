package rollout

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
)

// podsOf takes a letter for each engine: o is old and ready, x old and not, n new and ready, l loading, and s without room.
func podsOf(role, letters string, now time.Time) (pods []*corev1.Pod) {
	for i, letter := range letters {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(role, i), CreationTimestamp: metav1.NewTime(now.Add(-time.Hour))}}
		pod.Labels = map[string]string{v1alpha1.LabelRole: role, render.LabelRoleType: role + "-new"}
		if letter == 'o' || letter == 'x' {
			pod.Labels[render.LabelRoleType] = role
		}
		if letter != 's' {
			pod.Spec.NodeName = "node"
		}
		if letter == 'o' || letter == 'n' {
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		}
		pods = append(pods, pod)
	}
	return pods
}

func TestDecide(t *testing.T) {
	// The old pair is one from before there were revisions.
	now := time.Unix(1e9, 0)
	old := render.Pair{"prefill", "decode"}
	target := render.Pair{"prefill-new", "decode-new"}
	patient := &appsv1.DeploymentStrategy{RollingUpdate: &appsv1.RollingUpdateDeployment{MaxUnavailable: new(intstr.FromInt(0))}}
	// There is one prefill, and eight decodes. A pace is -unavailable+surge, with ! if it holds.
	for name, c := range map[string]struct {
		prefill, decode, want string
		strategy              *appsv1.DeploymentStrategy
		switched, oldRouter   bool
		blocked, queued       bool
	}{
		"the first step":            {prefill: "o", decode: "oooooooo", want: "old -0+1! -2+0!"},
		"once one has started":      {prefill: "ol", decode: "oooooonl", want: "old -0+1! -4+0!"},
		"one side is slower":        {prefill: "ol", decode: "oooonnnn", want: "old -0+1! -4+0!"},
		"halfway":                   {prefill: "on", decode: "oooonnnn", want: "new -0+1! -4+0!"},
		"some have no room":         {prefill: "on", decode: "oooonnns", want: "new -0+1! -4+0!"},
		"none of many has room":     {prefill: "on", decode: "ooooooss", want: "old -0+1! -2+0!"},
		"no room for a second":      {prefill: "os", decode: "oooonnnn", want: "new"},
		"but not before the others": {prefill: "os", decode: "oooonnnl", want: "old -0+1! -4+0!"},
		"nor against its strategy":  {prefill: "os", decode: "oooonnnn", strategy: patient, want: "old -0+1! -4+0!"},
		"the old pair is not ready": {prefill: "xl", decode: "oooonnnn", want: "old -0+1! -4+0!"},
		"and a new one is":          {prefill: "xn", decode: "oooooonl", want: "new -1+1 -8+0"},
		"there is no old pair":      {prefill: "l", decode: "oooooooo", want: "new"},
		"a quota refuses a second":  {prefill: "o", decode: "oooonnnn", blocked: true, want: "new"},
		"a queue takes no second":   {prefill: "o", decode: "oooooonl", queued: true, want: "old -0+0! -4+0!"},
		"so it is replaced last":    {prefill: "o", decode: "oooonnnn", queued: true, want: "new"},
		"an old router is left":     {prefill: "on", decode: "oooonnnn", switched: true, oldRouter: true, want: "new -0+1! -4+0!"},
		"the rest":                  {prefill: "on", decode: "oooonnnn", switched: true, want: "new -1+1 -8+0"},
		"done":                      {prefill: "n", decode: "nnnnnnnl", switched: true, want: "new"},
	} {
		s := State{
			Roles:    []v1alpha1.Role{{Name: "prefill", Type: v1alpha1.RolePrefill, Strategy: c.strategy}, {Name: "decode", Type: v1alpha1.RoleDecode}},
			Replicas: map[string]int{"prefill": 1, "decode": 8}, Routed: old, Target: target, Now: now,
			Pods: append(podsOf("prefill", c.prefill, now), podsOf("decode", c.decode, now)...),
		}
		s.Blocked = map[string]bool{"prefill": c.blocked}
		if c.queued {
			s.IsQueued, s.Roles[0].Size = true, 2
		}
		if c.switched {
			s.Routed = target
		}
		if c.oldRouter {
			s.Pods = append(s.Pods, &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{render.LabelComponent: render.Router}, DeletionTimestamp: new(metav1.NewTime(now.Add(time.Minute)))},
				Spec: corev1.PodSpec{NodeName: "node", Containers: []corev1.Container{{
					Name: render.Router, Args: []string{render.LabelRoleType + "=prefill", render.LabelRoleType + "=decode"},
				}}},
			})
		}
		plan := Decide(s)
		got := []string{map[render.Pair]string{old: "old", target: "new"}[plan.Route]}
		for _, role := range s.Roles {
			if pace, found := plan.Paces[role.Name]; found {
				got = append(got, fmt.Sprintf("-%d+%d%s", pace.Unavailable, pace.Surge, map[bool]string{true: "!"}[pace.Holds]))
			}
		}
		assert.Equal(t, c.want, strings.Join(got, " "), name)
		assert.Equal(t, strings.ContainsAny(c.prefill+c.decode, "ox"), plan.Progress != "", name)
		assert.Equal(t, c.oldRouter, plan.Recheck == time.Minute, name)
	}
}
