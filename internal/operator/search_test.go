package operator

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fabric-dra/fabric-dra/internal/cluster"
	"github.com/fabric-dra/fabric-dra/internal/diagnose"
)

func TestSearchesAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lists int
		var takes time.Duration
		var failure error
		s := &searches{list: func(context.Context) (cluster.State, error) {
			lists++
			time.Sleep(takes)
			return cluster.State{}, failure
		}}
		search := func(controller types.UID) error {
			owners := []metav1.OwnerReference{{UID: controller, Controller: new(true)}}
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{OwnerReferences: owners}}
			return s.get(t.Context(), diagnose.Pod{Pod: pod}).Err
		}
		assert.NoError(t, search("a"))
		assert.NoError(t, search("b"))
		assert.Equal(t, 1, lists, "one listing serves all")

		s.view.spent = timePerView
		assert.NoError(t, search("a"), "a sibling's answer is free")
		assert.ErrorIs(t, search("c"), context.DeadlineExceeded)

		time.Sleep(viewLifetime + time.Second)
		takes = 30 * time.Second
		failure = errors.New("refused")
		assert.ErrorIs(t, search("a"), failure)
		time.Sleep(viewLifetime + time.Second)
		assert.ErrorIs(t, search("b"), failure)
		assert.Equal(t, 2, lists, "a slow listing is kept for longer")
		time.Sleep(longestLifetime - viewLifetime)
		takes, failure = 0, nil
		assert.NoError(t, search("b"), "but not for more than a minute")
	})
}
