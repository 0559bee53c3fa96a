// Package admission holds the rules for KVCacheBackends and ModelDeployments, once, in CEL.
//
// The chart installs them as ValidatingAdmissionPolicies, which need no certificates and hold
// while the operator is down. The operator and `kubectl fabric render` evaluate the same text.
package admission

import (
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

type variable = admissionv1.Variable

// rule is broken if its expression, a line of text for each refusal, is not empty. Lines can be
// joined across nested lists, which the CEL of Kubernetes 1.34 cannot flatten.
type rule struct {
	// reason is that of the condition by which the operator reports it.
	reason   string
	messages string
}

// The reasons of refusals.
const (
	ReasonInvalidSpec         = "InvalidSpec"
	ReasonFabricMismatch      = "FabricMismatch"
	ReasonNamespaceNotAllowed = "NamespaceNotAllowed"
)

// refuse is a rule about the object as a whole. In the message, {{...}} is a CEL string.
func refuse(when, message string) rule {
	return rule{ReasonInvalidSpec, "(" + when + ") ? " + text(message+"\n") + ` : ""`}
}

// refuseEach is a rule about each item of a list.
func refuseEach(list, item, when, message string) rule {
	return forEach(list, item, refuse(when, message))
}

func forEach(list, item string, r rule) rule {
	r.messages = "(" + list + ").map(" + item + ", " + r.messages + `).join("")`
	return r
}

func because(reason string, rules ...rule) []rule {
	for i := range rules {
		rules[i].reason = reason
	}
	return rules
}

func text(message string) string {
	var parts []string
	for message != "" {
		var plain, expression string
		plain, message, _ = strings.Cut(message, "{{")
		expression, message, _ = strings.Cut(message, "}}")
		if plain != "" {
			parts = append(parts, strconv.Quote(plain))
		}
		if expression != "" {
			parts = append(parts, "string("+expression+")")
		}
	}
	return strings.Join(parts, " + ")
}

func list(items ...string) string {
	quoted := make([]string, len(items))
	for i, item := range items {
		quoted[i] = strconv.Quote(item)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

// policy is rules for one resource, of which the first that is broken is reported.
type policy struct {
	name, resource string
	// withBackend evaluates it with the KVCacheBackend that the object names as params.
	withBackend bool
	variables   []variable
	rules       []rule
}

func policies() []policy { return []policy{backendPolicy(), modelPolicy(), bindingPolicy()} }

// Policies returns what the chart installs.
func Policies() []runtime.Object {
	var objects []runtime.Object
	for _, p := range policies() {
		objects = append(objects, p.definition(), p.binding())
	}
	return objects
}

func (p policy) meta(kind string) (metav1.TypeMeta, metav1.ObjectMeta) {
	return metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: kind}, metav1.ObjectMeta{Name: "fabric-dra-" + p.name}
}

func (p policy) definition() *admissionv1.ValidatingAdmissionPolicy {
	d := &admissionv1.ValidatingAdmissionPolicy{Spec: admissionv1.ValidatingAdmissionPolicySpec{
		FailurePolicy: new(admissionv1.Fail),
		MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: admissionv1.RuleWithOperations{
			Operations: []admissionv1.OperationType{admissionv1.Create, admissionv1.Update},
			Rule:       admissionv1.Rule{APIGroups: []string{v1alpha1.DriverName}, APIVersions: []string{"v1alpha1"}, Resources: []string{p.resource}},
		}}}},
		// An object that has since become wrong must still take labels and lose finalizers.
		MatchConditions: []admissionv1.MatchCondition{{Name: "the-spec-changes", Expression: "oldObject == null || object.spec != oldObject.spec"}},
		Variables:       p.variables,
	}}
	d.TypeMeta, d.ObjectMeta = p.meta("ValidatingAdmissionPolicy")
	if p.withBackend {
		d.Spec.ParamKind = &admissionv1.ParamKind{APIVersion: v1alpha1.APIVersion, Kind: v1alpha1.KindKVCacheBackend}
		d.Spec.MatchConditions = append(d.Spec.MatchConditions, admissionv1.MatchCondition{
			Name: "it-names-this-backend", Expression: `params != null && object.spec.?kvCache.?backendRef.?name.orValue("") == params.metadata.name`,
		})
	}
	for i, r := range p.rules {
		name := "refusals" + strconv.Itoa(i)
		d.Spec.Variables = append(d.Spec.Variables, variable{Name: name, Expression: r.messages})
		d.Spec.Validations = append(d.Spec.Validations, admissionv1.Validation{
			Expression: "variables." + name + ` == ""`, MessageExpression: "variables." + name + `.split("\n")[0]`,
		})
	}
	return d
}

func (p policy) binding() *admissionv1.ValidatingAdmissionPolicyBinding {
	b := &admissionv1.ValidatingAdmissionPolicyBinding{}
	b.TypeMeta, b.ObjectMeta = p.meta("ValidatingAdmissionPolicyBinding")
	b.Spec = admissionv1.ValidatingAdmissionPolicyBindingSpec{PolicyName: b.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny}}
	if p.withBackend {
		// A backend that does not exist yet is the operator's to report.
		b.Spec.ParamRef = &admissionv1.ParamRef{Selector: &metav1.LabelSelector{}, ParameterNotFoundAction: new(admissionv1.AllowAction)}
	}
	return b
}
