package suite

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
)

func TestAWaitEndsWithWhatItLastSaw(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tries := 0
		err := poll(time.Minute, func(ctx context.Context) error {
			tries++
			if tries <= 3 {
				return fmt.Errorf("sight %d", tries)
			}
			<-ctx.Done()
			return errors.New("cut off")
		})
		assert.EqualError(t, err, "sight 3\ncontext deadline exceeded")

		began := time.Now()
		assert.ErrorIs(t, poll(time.Minute, func(context.Context) error { return errHopeless }), errHopeless)
		assert.NoError(t, poll(time.Minute, func(context.Context) error { return nil }))
		assert.Zero(t, time.Since(began))
	})
}

func TestAPodIsDescribedByWhatHoldsItUp(t *testing.T) {
	pod := &corev1.Pod{Status: corev1.PodStatus{
		Phase: corev1.PodPending,
		Conditions: []corev1.PodCondition{
			{Type: corev1.PodScheduled, Status: corev1.ConditionTrue},
			{Type: corev1.PodReady, Status: corev1.ConditionFalse, Message: "main is not ready"},
		},
		ContainerStatuses: []corev1.ContainerStatus{{Name: "main", State: corev1.ContainerState{
			Waiting: &corev1.ContainerStateWaiting{Reason: "CreateContainerError", Message: "no such device"},
		}}},
	}}
	assert.Equal(t, "it is Pending; Ready=False main is not ready; main waits: CreateContainerError no such device", describe(pod))
}
