package admission

import (
	"fmt"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apiserver/pkg/cel/environment"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// Refusal is a broken rule.
type Refusal struct {
	Reason, Message string
}

func (r *Refusal) Error() string { return r.Message }

// checker evaluates the policies without an API server. It is safe for concurrent use.
type checker struct {
	backend, model, binding compiled
}

type compiled struct {
	policy

	programs map[string]cel.Program
}

// newChecker compiles the policies in the environment of the oldest Kubernetes that we support.
func newChecker() (*checker, error) {
	// An API server compiles new expressions as its predecessor would.
	env, err := environment.MustBaseEnvSet(version.MajorMinor(1, 33)).NewExpressionsEnv().Extend(
		cel.Variable("object", cel.DynType), cel.Variable("params", cel.DynType),
		cel.Variable("namespaceObject", cel.DynType), cel.Variable("variables", cel.DynType))
	if err != nil {
		return nil, err
	}
	c := &checker{compiled{policy: backendPolicy()}, compiled{policy: modelPolicy()}, compiled{policy: bindingPolicy()}}
	for _, p := range []*compiled{&c.backend, &c.model, &c.binding} {
		p.programs = map[string]cel.Program{}
		for _, v := range p.definition().Spec.Variables {
			ast, issues := env.Compile(v.Expression)
			if issues.Err() != nil {
				return nil, fmt.Errorf("policy %s: %w", p.name, issues.Err())
			}
			if p.programs[v.Expression], err = env.Program(ast); err != nil {
				return nil, err
			}
		}
	}
	return c, nil
}

var policiesOnce = sync.OnceValue(func() *checker {
	c, err := newChecker()
	if err != nil {
		panic(err)
	}
	return c
})

// Backend returns why a backend that fits its schema is refused, or nil.
func Backend(backend *v1alpha1.KVCacheBackend) *Refusal {
	return policiesOnce().backend.evaluate(map[string]runtime.Object{"object": backend})
}

// Model returns why a deployment that fits its schema is refused by itself, or nil.
func Model(md *v1alpha1.ModelDeployment) *Refusal {
	return policiesOnce().model.evaluate(map[string]runtime.Object{"object": md})
}

// Binding returns why a deployment may not use the backend that it names, or nil.
// A nil namespace passes for one that the backend selects.
func Binding(md *v1alpha1.ModelDeployment, backend *v1alpha1.KVCacheBackend, namespace *corev1.Namespace) *Refusal {
	inputs := map[string]runtime.Object{"object": md, "params": backend}
	if namespace != nil {
		inputs["namespaceObject"] = namespace
	}
	return policiesOnce().binding.evaluate(inputs)
}

func (p compiled) evaluate(inputs map[string]runtime.Object) *Refusal {
	// CEL's own form of an object is untyped.
	variables := map[string]ref.Val{}
	activation := map[string]any{"variables": variables, "namespaceObject": nil}
	for name, object := range inputs {
		var err error
		if activation[name], err = runtime.DefaultUnstructuredConverter.ToUnstructured(object); err != nil {
			return &Refusal{ReasonInvalidSpec, err.Error()}
		}
	}
	// An error is a value, which matters only to a rule that reads it.
	value := func(expression string) ref.Val {
		result, _, err := p.programs[expression].Eval(activation)
		if err != nil {
			return types.WrapErr(err)
		}
		return result
	}
	for _, v := range p.variables {
		variables[v.Name] = value(v.Expression)
	}
	for _, r := range p.rules {
		result := value(r.messages)
		messages, ok := result.Value().(string)
		if !ok {
			return &Refusal{ReasonInvalidSpec, fmt.Sprintf("a podTemplate has a field of the wrong type: %v", result)}
		}
		if first, _, _ := strings.Cut(messages, "\n"); first != "" {
			return &Refusal{r.reason, first}
		}
	}
	return nil
}
