// Package loop has what the driver's background loops share: a way to be woken, and to fail without flooding the log.
package loop

import (
	"context"
	"fmt"

	"k8s.io/klog/v2"
)

// Bell wakes one loop. Rings that come while it works count as one.
type Bell chan struct{}

// NewBell returns one that has not rung.
func NewBell() Bell { return make(Bell, 1) }

// Ring never waits.
func (b Bell) Ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// Complaint logs an error once for as long as it lasts.
type Complaint string

// Update takes the outcome of each attempt, nil included.
func (c *Complaint) Update(ctx context.Context, err error, message string) {
	if err != nil && ctx.Err() == nil && string(*c) != err.Error() {
		klog.FromContext(ctx).Error(err, message)
	}
	*c = Complaint(fmt.Sprint(err))
}
