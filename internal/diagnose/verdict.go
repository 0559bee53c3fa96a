// Package diagnose says why a Pod does not run, or has no working grant, from what the API server knows.
// `kubectl fabric why` and the operator's conditions both show its verdicts. It has no client.
package diagnose

import (
	"fmt"
	"slices"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/cluster"
)

// Reason names a verdict. The probe's reasons, and those of the driver's health reports, are reasons too.
type Reason string

// The reasons, in the order of a grant's way from the spec to the kernel.
const (
	NoClaim           Reason = "NoClaim"
	MountedNotClaimed Reason = "MountedNotClaimed"
	ClaimNotNamed     Reason = "ClaimNotNamed"
	NotServed         Reason = "NotServed"
	PodsRefused       Reason = "PodsRefused"
	ClaimMissing      Reason = "ClaimMissing"
	NoSuchClass       Reason = "NoSuchClass"
	WaitingForQuota   Reason = "WaitingForQuota"
	// NoDeviceFree is all that the scheduler tells. A search makes it one of the next seven.
	NoDeviceFree    Reason = "NoDeviceFree"
	NoDeviceMatches Reason = "NoDeviceMatches"
	CannotAlign     Reason = "CannotAlign"
	AllTaken        Reason = "AllTaken"
	PortDown               = Reason(v1alpha1.ReasonPortDown)
	DeviceMissing          = Reason(v1alpha1.ReasonDeviceMissing)
	Degraded               = Reason(cluster.ReasonDegraded)
	Cordoned               = Reason(cluster.ReasonCordoned)
	WrongZone       Reason = "WrongZone"
	PortConflict    Reason = "PortConflict"
	Unschedulable   Reason = "Unschedulable"
	PrepareFailed   Reason = "PrepareFailed"
	MemlockTooLow          = Reason(v1alpha1.ReasonMemlockTooLow)
	ProbeFailed     Reason = "ProbeFailed"
	NotRunning      Reason = "NotRunning"
	Unused          Reason = "Unused"
	AllWell         Reason = "AllWell"

	Waiting    Reason = "Waiting"
	Unmanaged  Reason = "Unmanaged"
	Unproven   Reason = "Unproven"
	Fake              = Reason(v1alpha1.ReasonFake)
	NoProvider        = Reason(v1alpha1.ReasonNoProvider)
)

// Undecided is true where neither a fault nor proof was found.
func (r Reason) Undecided() bool {
	return slices.Contains([]Reason{Waiting, Unmanaged, Unproven, Fake, NoProvider}, r)
}

// Faulty is true where a fault was found.
func (r Reason) Faulty() bool { return r != AllWell && !r.Undecided() }

// InWhy is the name under which `kubectl fabric why` shows the reason of a Pod.
func (r Reason) InWhy() Reason {
	switch r {
	case CannotAlign:
		return NoDeviceMatches
	case WrongZone, PortConflict:
		return Unschedulable
	case ProbeFailed:
		return NotRunning
	default:
		return r
	}
}

// InCondition is the name under which the operator shows it. All the ways to find no device have one name.
func (r Reason) InCondition(isScheduled bool) string {
	switch {
	case r == ClaimMissing:
		return "ClaimRefused"
	case r == PrepareFailed:
		return "GrantRefused"
	case !isScheduled &&
		slices.Contains([]Reason{NoDeviceMatches, AllTaken, PortDown, DeviceMissing, Degraded, Cordoned}, r):
		return string(NoDeviceFree)
	}
	return string(r)
}

// Cause says where a fault lies.
type Cause string

// The causes. That of a crash is Unknown: the program may have failed on its adapters, or on anything else.
const (
	Fabric  Cause = "Fabric"
	Other   Cause = "Other"
	Unknown Cause = ""
)

// Verdict is what is wrong, what shows it, and what to do.
type Verdict struct {
	Object string `json:"object"`
	Reason Reason `json:"reason"`
	Cause  Cause  `json:"cause,omitempty"`
	// Message and Fix go into conditions, so they name nothing of another namespace.
	Message  string   `json:"message"`
	Evidence []string `json:"evidence,omitempty"`
	Fix      string   `json:"fix,omitempty"`
}

// New returns a verdict that has a message.
func New(reason Reason, cause Cause, format string, args ...any) *Verdict {
	return &Verdict{Reason: reason, Cause: cause, Message: fmt.Sprintf(format, args...)}
}

// Because returns the verdict with more evidence. Like Advise it makes a copy, since Pods can share a verdict.
func (v Verdict) Because(format string, args ...any) *Verdict {
	v.Evidence = append(slices.Clip(v.Evidence), fmt.Sprintf(format, args...))
	return &v
}

// Advise returns the verdict with a fix.
func (v Verdict) Advise(format string, args ...any) *Verdict {
	v.Fix = fmt.Sprintf(format, args...)
	return &v
}
