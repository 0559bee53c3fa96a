package render

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	lws "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

const (
	// LabelQueue names a Kueue LocalQueue.
	LabelQueue = "kueue.x-k8s.io/queue-name"
	// worker is the LabelRoleType of the Pods of a replica that take no requests.
	worker = "worker"
)

// QueueLabels returns those of an object's labels that Kueue reads.
func QueueLabels(object metav1.Object) map[string]string {
	return entriesOf(object.GetLabels(), LabelQueue, "kueue.x-k8s.io/priority-class")
}

// WorkloadName is that of a role's Deployment or LeaderWorkerSet.
func WorkloadName(deployment string, role v1alpha1.Role) string {
	if role.Size > 1 {
		// A StatefulSet's name has up to 52 characters, and the workers' adds its replica's number.
		return nameWithin(45, deployment, role.Name)
	}
	return Name(deployment, role.Name)
}

// IsWorker tells whether a Pod is one of a replica, and not its leader.
func IsWorker(pod *corev1.Pod) bool { return pod.Labels[LabelRoleType] == worker }

// ReplicaOf returns the name of the leader of a Pod's replica. That of a Pod alone is its own.
func ReplicaOf(pod *corev1.Pod) string {
	return cmp.Or(pod.Annotations[lws.LeaderPodNameAnnotationKey], pod.Name)
}

func (m model) leaderWorkerSet(meta metav1.ObjectMeta, e engine) *lws.LeaderWorkerSet {
	leader := e.template
	workers := *e.template.DeepCopy()
	workers.Labels[LabelRoleType] = worker
	// vLLM's workers serve nothing. The leader is ready only when all have joined.
	program := &workers.Spec.Containers[0]
	program.Args = m.program.spanning.forWorker(program.Args)
	program.StartupProbe, program.ReadinessProbe, program.LivenessProbe = nil, nil, nil
	m.keepTogether(&leader, &workers, e)

	pods := lws.LeaderWorkerTemplate{
		Size: &e.role.Size, LeaderTemplate: &leader, WorkerTemplate: workers,
		// The default would also make the Pods anew, with no pause, each time that a probe fails, and its verdict would
		// be lost.
		RestartPolicy: lws.RecreateGroupAfterStart,
	}
	unavailable, surge := Steps(e.role, int(ptr.Deref(e.role.Replicas, 1)))
	return &lws.LeaderWorkerSet{
		TypeMeta:   kind(lws.GroupVersion, "LeaderWorkerSet"),
		ObjectMeta: stamped(meta, e.inputs, pods),
		Spec: lws.LeaderWorkerSetSpec{
			Replicas: e.role.Replicas, LeaderWorkerTemplate: pods, StartupPolicy: lws.LeaderCreatedStartupPolicy,
			RolloutStrategy: lws.RolloutStrategy{
				Type: lws.RollingUpdateStrategyType, RollingUpdateConfiguration: &lws.RollingUpdateConfiguration{
					Partition: new(int32(0)), MaxUnavailable: intstr.FromInt(unavailable),
					MaxSurge: intstr.FromInt(surge),
				},
			},
		},
	}
}

// keepTogether has the workers follow their leader. LeaderWorkerSet's own annotation would keep all other replicas
// away.
func (m model) keepTogether(leader, workers *corev1.PodTemplateSpec, e engine) {
	level := e.role.Topology.RequiredLevel
	if level == "" {
		return
	}
	follow := func(key string) {
		requirePeers(&workers.Spec, corev1.PodAffinityTerm{
			TopologyKey:    key,
			LabelSelector:  &metav1.LabelSelector{MatchLabels: map[string]string{lws.WorkerIndexLabelKey: "0"}},
			MatchLabelKeys: []string{lws.SetNameLabelKey, lws.GroupIndexLabelKey},
		})
	}
	// The scheduler wants one Pod that matches all terms, so they take their zone from the leader too.
	if e.zonePeers != nil {
		terms := &workers.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		*terms = slices.DeleteFunc(*terms, func(term corev1.PodAffinityTerm) bool {
			return equality.Semantic.DeepEqual(term, *e.zonePeers)
		})
		follow(e.zonePeers.TopologyKey)
	}
	follow(level)
	requireLabel(&leader.Spec, level)

	// Kueue then finds a place with room for all of them. A queue that knows no topology would never admit them.
	if m.QueueHasTopology {
		placement := map[string]string{
			"kueue.x-k8s.io/podset-required-topology": level, "kueue.x-k8s.io/podset-group-name": "replica",
		}
		leader.Annotations = union(leader.Annotations, placement)
		workers.Annotations = union(workers.Annotations, placement)
	}
}

// requireLabel keeps a Pod off the nodes that lack a label.
func requireLabel(spec *corev1.PodSpec, label string) {
	spec.Affinity = cmp.Or(spec.Affinity, new(corev1.Affinity))
	spec.Affinity.NodeAffinity = cmp.Or(spec.Affinity.NodeAffinity, new(corev1.NodeAffinity))
	required := &spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	*required = cmp.Or(*required, &corev1.NodeSelector{NodeSelectorTerms: make([]corev1.NodeSelectorTerm, 1)})
	for i := range (*required).NodeSelectorTerms {
		term := &(*required).NodeSelectorTerms[i]
		term.MatchExpressions = append(term.MatchExpressions, corev1.NodeSelectorRequirement{
			Key: label, Operator: corev1.NodeSelectorOpExists,
		})
	}
}
