// Package admission decides whether the operator runs a KVCacheBackend or a ModelDeployment, and says all that
// is wrong with one that it does not. `kubectl fabric render` asks it too.
//
// The rules about an object's own fields are markers on the API types, which the API server's library evaluates.
// Those between a deployment and its store are in binding.go, and package render checks each merged Pod. The
// chart's policy-operator.yaml repeats the former, and the common cases of the latter, so that `kubectl apply`
// fails at once.
package admission

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
)

// The reasons of refusals.
const (
	ReasonInvalidSpec         = "InvalidSpec"
	ReasonFabricMismatch      = "FabricMismatch"
	ReasonNamespaceNotAllowed = "NamespaceNotAllowed"
)

// Refusal is why an object is refused. Its message has a line for each mistake, and its reason is that of the first.
type Refusal struct {
	Reason, Message string
}

func (r *Refusal) Error() string { return r.Message }

// Join returns the mistakes of all the refusals that are not nil as one, or nil.
func Join(refusals ...*Refusal) *Refusal {
	var reason string
	var messages []string
	for _, r := range refusals {
		if r != nil {
			reason = cmp.Or(reason, r.Reason)
			messages = append(messages, r.Message)
		}
	}
	if len(messages) == 0 {
		return nil
	}
	return &Refusal{reason, strings.Join(messages, "\n")}
}

// maxMistakes keeps a message readable, and small, whatever the object.
const maxMistakes = 50

// refuse returns nil if all the mistakes are.
func refuse(reason string, mistakes ...error) *Refusal {
	err := errors.Join(mistakes...)
	if err == nil {
		return nil
	}
	lines := strings.SplitN(err.Error(), "\n", maxMistakes+1)
	if len(lines) > maxMistakes {
		lines[maxMistakes] = fmt.Sprintf("and %d more", strings.Count(lines[maxMistakes], "\n")+1)
	}
	return &Refusal{reason, strings.Join(lines, "\n")}
}
