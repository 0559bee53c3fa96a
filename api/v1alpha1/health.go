package v1alpha1

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Health says what the driver does about a degraded adapter.
type Health struct {
	// Withhold lists the [causes](../health.md#degraded-adapters) that keep new claims off an adapter: `Rate` and
	// `PCIe`, which are the default, `Errors` and `Flapping`. The others are only reported, and an empty list withholds
	// nothing.
	Withhold []DegradedCause `json:"withhold,omitzero"`
}

// DegradedCause is why an adapter that has a link is worse than it should be.
type DegradedCause string

// The causes.
const (
	CauseRate     DegradedCause = "Rate"
	CausePCIe     DegradedCause = "PCIe"
	CauseErrors   DegradedCause = "Errors"
	CauseFlapping DegradedCause = "Flapping"
)

// DegradedCauses lists them, the gravest first.
func DegradedCauses() []DegradedCause {
	return []DegradedCause{CauseRate, CausePCIe, CauseErrors, CauseFlapping}
}

// Fix says what to do about a cause.
func (c DegradedCause) Fix() string {
	switch c {
	case CauseRate:
		return "check the cable, the transceiver and the switch port; if the rate is meant, " +
			"set expectedRateGbps in the DriverConfig"
	case CausePCIe:
		return "reseat the card or reboot the node, and compare LnkCap with LnkSta in `lspci -vv`"
	default:
		return "clean or replace the cable and the transceiver"
	}
}

// InactiveReason is the value of AttributeInactiveReason.
type InactiveReason string

// Why an adapter takes no new claim. Of several, the first counts.
const (
	// InactiveNoLink is no fault: the adapter is no rail, and has not been active since boot.
	InactiveNoLink   InactiveReason = "NoLink"
	InactivePortDown InactiveReason = "PortDown"
	InactiveCordoned InactiveReason = "Cordoned"
	InactiveDegraded InactiveReason = "Degraded"
)

// NodeConditionFabricHealthy is False on a Node that has an adapter down, gone or degraded, unless that is cordoned.
const NodeConditionFabricHealthy = "FabricHealthy"

// CordonPrefix and an adapter's name make the Node's annotation that keeps new claims off it.
const CordonPrefix = "cordon." + DriverName + "/"

// Cordon is the value of that annotation, as JSON. Any other text is taken for the reason.
type Cordon struct {
	Reason string `json:"reason,omitempty"`
	// IBDev is the kernel's name at the time, by which an adapter that has been pulled can still be named.
	IBDev string      `json:"ibdev,omitempty"`
	Since metav1.Time `json:"since,omitzero"`
}

// CordonsOf reads a Node's annotations, and returns the cordons by adapter.
func CordonsOf(annotations map[string]string) map[string]Cordon {
	cordons := map[string]Cordon{}
	for key, value := range annotations {
		if adapter, found := strings.CutPrefix(key, CordonPrefix); found {
			var cordon Cordon
			if json.Unmarshal([]byte(value), &cordon) != nil {
				cordon = Cordon{Reason: value}
			}
			cordons[adapter] = cordon
		}
	}
	return cordons
}

// String is such as "cordoned since 2026-01-02T03:04:05Z (new cable)".
func (c Cordon) String() string {
	text := "cordoned"
	if !c.Since.IsZero() {
		text += " since " + c.Since.UTC().Format(time.RFC3339)
	}
	if c.Reason != "" {
		text += fmt.Sprintf(" (%.256s)", c.Reason)
	}
	return text
}
