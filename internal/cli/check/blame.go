package check

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/cluster"
)

// end is an adapter in one direction, since a fault can stop only its sending or only its receiving.
// Its adapter is empty where two Pods never came to a transfer.
type end struct {
	node, adapter string
	sends         bool
}

// ends takes an adapter that stood in for a missing one as that one, which is what is at fault.
func (r Result) ends() (sender, receiver end) {
	sender, receiver = end{r.From, r.FromAdapter, true}, end{r.To, r.ToAdapter, false}
	if r.Lacking == v1alpha1.PlaceSender {
		sender.adapter = r.ToAdapter
	}
	if r.Lacking == v1alpha1.PlaceReceiver {
		receiver.adapter = r.FromAdapter
	}
	return sender, receiver
}

func (r Result) isBad() bool { return r.Status == Failed || r.Status == Slow }

// isOpen is true for a bad rail that either end could have caused.
func (r Result) isOpen() bool { return r.isBad() && r.To != "" && r.Fault == "" }

// blame sets the place of each fault that the other results tell. An end is at fault if it has never
// passed, and has failed with two nodes, at least one of which passes with another.
func blame(results []Result) {
	passed := sets.New[end]()
	failedWith := map[end][]end{}
	for _, r := range results {
		sender, receiver := r.ends()
		if r.Status == Passed {
			passed.Insert(sender, receiver)
		}
		if r.FromAdapter != "" {
			passed.Insert(end{r.From, "", true}, end{r.To, "", false})
		}
		if r.isOpen() {
			failedWith[sender], failedWith[receiver] = append(failedWith[sender], receiver),
				append(failedWith[receiver], sender)
		}
	}
	atFault := func(e end) bool {
		partners := failedWith[e]
		return !passed.Has(e) && slices.ContainsFunc(partners, passed.Has) &&
			slices.ContainsFunc(partners, func(other end) bool { return other.node != partners[0].node })
	}
	for i := range results {
		r := &results[i]
		switch sender, receiver := r.ends(); {
		case !r.isOpen():
		case atFault(sender) && atFault(receiver):
			r.Fault = v1alpha1.PlaceBothEnds
		case atFault(sender):
			r.Fault = v1alpha1.PlaceSender
		case atFault(receiver):
			r.Fault = v1alpha1.PlaceReceiver
		case passed.HasAll(sender, receiver):
			r.Fault = v1alpha1.PlaceBetween
		}
	}
}

// Conclusions says in a line each what is at fault, and where that cannot be told.
func Conclusions(results []Result) (lines []string) {
	faulty := sets.New[string]()
	between := sets.New[string]()
	open := sets.New[string]()
	untested := sets.New[string]()
	for _, r := range results {
		from, to := r.ends()
		sender := strings.TrimSpace(from.node + " " + from.adapter)
		receiver := strings.TrimSpace(to.node + " " + to.adapter)
		switch {
		case !r.isBad():
		case r.Reason == notRunning && r.Fault == v1alpha1.PlaceReceiver:
			untested.Insert(r.To)
		case r.Reason == notRunning && r.To != "":
			untested.Insert(r.From)
		case r.To == "" || r.Fault == v1alpha1.PlaceSender:
			faulty.Insert(sender)
		case r.Fault == v1alpha1.PlaceReceiver:
			faulty.Insert(receiver)
		case r.Fault == v1alpha1.PlaceBothEnds:
			faulty.Insert(sender, receiver)
		case r.Fault == v1alpha1.PlaceBetween:
			between.Insert(sender + " to " + receiver)
		default:
			open.Insert(sender + " to " + receiver)
		}
	}
	if len(faulty) > 0 {
		lines = append(lines, fmt.Sprintf("At fault: %s.", strings.Join(sets.List(faulty), ", ")))
	}
	if len(between) > 0 {
		lines = append(lines, fmt.Sprintf("Both ends pass with other nodes, so look at the path: %s.",
			cluster.Some(sets.List(between))))
	}
	if len(open) > 0 {
		lines = append(lines,
			fmt.Sprintf("Which end is at fault cannot be told without a third node on which the rail passes: %s.",
				cluster.Some(sets.List(open))))
	}
	if len(untested) > 0 {
		lines = append(lines,
			fmt.Sprintf("The check's own Pod did not work on %s, which says nothing about the fabric.",
				cluster.Some(sets.List(untested))))
	}
	return lines
}
