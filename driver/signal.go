package driver

import (
	"context"
	"fmt"

	"k8s.io/klog/v2"
)

// bell wakes one loop. Rings that come while it works count as one.
type bell chan struct{}

func newBell() bell { return make(bell, 1) }

func (b bell) ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// complaint logs an error once for as long as it lasts.
type complaint string

func (c *complaint) update(ctx context.Context, err error, message string) {
	if err != nil && ctx.Err() == nil && string(*c) != err.Error() {
		klog.FromContext(ctx).Error(err, message)
	}
	*c = complaint(fmt.Sprint(err))
}
