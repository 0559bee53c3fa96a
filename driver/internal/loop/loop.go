// Package loop has what the driver's background loops share: a way to be woken, and to fail without flooding the log.
package loop

import (
	"context"
	"fmt"

	"k8s.io/klog/v2"
)

// Notifier wakes one loop. Notices that come while it works count as one.
type Notifier chan struct{}

// NewNotifier returns one with no notice.
func NewNotifier() Notifier { return make(Notifier, 1) }

// Notify never waits.
func (n Notifier) Notify() {
	select {
	case n <- struct{}{}:
	default:
	}
}

// ErrorLog logs an error once for as long as it lasts.
type ErrorLog string

// Update takes the outcome of each attempt, nil included.
func (l *ErrorLog) Update(ctx context.Context, err error, message string) {
	if err != nil && ctx.Err() == nil && string(*l) != err.Error() {
		klog.FromContext(ctx).Error(err, message)
	}
	*l = ErrorLog(fmt.Sprint(err))
}
