// Package why gives one verdict on a workload's use of the fabric. It has no client.
package why

import (
	"fmt"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// Reason names a verdict. The probe's reasons are verdicts too, and so are those of the operator's conditions.
type Reason string

// The verdicts.
const (
	AllWell Reason = "AllWell"

	NoClaim           Reason = "NoClaim"
	MountedNotClaimed Reason = "MountedNotClaimed"
	ClaimNotNamed     Reason = "ClaimNotNamed"
	ClaimMissing      Reason = "ClaimMissing"
	NoSuchClass       Reason = "NoSuchClass"
	NoDeviceMatches   Reason = "NoDeviceMatches"
	AllTaken          Reason = "AllTaken"
	PortDown                 = Reason(v1alpha1.ReasonPortDown)
	Unschedulable     Reason = "Unschedulable"
	PrepareFailed     Reason = "PrepareFailed"
	NotRunning        Reason = "NotRunning"
	Unused            Reason = "Unused"

	Waiting   Reason = "Waiting"
	Unmanaged Reason = "Unmanaged"
	Unproven  Reason = "Unproven"
	Fake             = Reason(v1alpha1.ReasonFake)
)

// Undecided is true where neither a fault nor proof was found.
func (r Reason) Undecided() bool { return r == Waiting || r == Unmanaged || r == Unproven || r == Fake }

// Faulty is true where a fault was found.
func (r Reason) Faulty() bool { return r != AllWell && !r.Undecided() }

// Verdict is the cause, what shows it, and what to do.
type Verdict struct {
	Object   string   `json:"object"`
	Reason   Reason   `json:"reason"`
	Message  string   `json:"message"`
	Evidence []string `json:"evidence,omitempty"`
	Fix      string   `json:"fix,omitempty"`
}

func verdict(reason Reason, format string, args ...any) *Verdict {
	return &Verdict{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func (v *Verdict) because(format string, args ...any) *Verdict {
	v.Evidence = append(v.Evidence, fmt.Sprintf(format, args...))
	return v
}

func (v *Verdict) fix(format string, args ...any) *Verdict {
	v.Fix = fmt.Sprintf(format, args...)
	return v
}

const mendPort = "check the cable, the switch port, the host's netdev on RoCE, and the subnet manager on InfiniBand"
