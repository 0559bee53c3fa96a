package inventory

import (
	"fmt"
	"strings"
	"time"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// Degradation is one way in which an adapter is worse than it should be.
type Degradation struct {
	Cause v1alpha1.DegradedCause
	// Detail has no figure that keeps changing, since it is published.
	Detail string
	// Since is in Unix seconds.
	Since int64
}

// Time is Since as it is shown.
func (d Degradation) Time() string { return time.Unix(d.Since, 0).UTC().Format(time.RFC3339) }

// Available tells whether the adapter takes new claims.
func (a Adapter) Available() bool { return a.Active() && !a.Withheld && a.Cordon == nil }

// Degradations puts them into words, as in "degraded since 2026-01-02T03:04:05Z by Rate: 200 of 400 Gb/s".
func (a Adapter) Degradations() string {
	var parts []string
	for _, d := range a.Degraded {
		parts = append(parts, fmt.Sprintf("since %s by %s: %s", d.Time(), d.Cause, d.Detail))
	}
	return "degraded " + strings.Join(parts, ", and ")
}
