package operator

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fabric-dra/fabric-dra/internal/diagnose"
)

// countedLister is an empty cluster, or with more set one that is too large.
type countedLister struct {
	client.Reader

	lists int
	more  string
}

func (l *countedLister) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	l.lists++
	list.SetContinue(l.more)
	return nil
}

func TestSearchesAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, live := new(searches), new(countedLister)
		search := func(controller types.UID) error {
			owners := []metav1.OwnerReference{{UID: controller, Controller: new(true)}}
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{OwnerReferences: owners}}
			return s.get(t.Context(), live, diagnose.Pod{Pod: pod}).Err
		}
		assert.NoError(t, search("a"))
		assert.NoError(t, search("b"))
		assert.Equal(t, 4, live.lists, "one list of each kind serves all")

		s.view.spent = timePerView
		assert.NoError(t, search("a"), "a sibling's answer is free")
		assert.ErrorIs(t, search("c"), context.DeadlineExceeded)

		time.Sleep(viewLifetime + time.Second)
		live.more = "token"
		assert.ErrorContains(t, search("a"), "too large")
		assert.ErrorContains(t, search("b"), "too large")
		assert.Equal(t, 5, live.lists)
	})
}
