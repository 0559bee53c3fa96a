package probe

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// Send measures from each granted adapter to its like at a receiver, one after the other, and
// prints a line for each. The timeout is for one transfer, beyond its seconds.
func Send(ctx context.Context, options Options, peer netip.AddrPort, seconds int, out io.Writer) error {
	if seconds < 1 || seconds > v1alpha1.MaxMeasuredSeconds {
		return fmt.Errorf("--seconds is %d; give 1 to %d", seconds, v1alpha1.MaxMeasuredSeconds)
	}
	// No proxy: the peer is a Pod.
	s := sender{options, peer, &http.Client{Transport: &http.Transport{}}}
	lines := json.NewEncoder(out)
	theirs, err := s.theirEnds(ctx)
	if err != nil {
		return lines.Encode(v1alpha1.Measurement{Reason: v1alpha1.ReasonTimeout, Message: fmt.Sprintf(
			"the receiver does not answer over the Pod network: %v; allow TCP to ports %d and %d between the two Pods",
			err, peer.Port(), peer.Port()+1)})
	}
	ours := newChecker(ctx, options).ends()
	for _, pair := range match(ours, theirs) {
		rail := s.measure(ctx, pair[0], pair[1], seconds)
		if from, to := pair[0].RateMbps, pair[1].RateMbps; from != to && !rail.Emulated {
			rail.Uneven = fmt.Sprintf("the ports run at %g and %g Gb/s", float64(from)/1000, float64(to)/1000)
		} else if len(ours) != len(theirs) && pair[0].IBDev != pair[1].IBDev {
			rail.Uneven = fmt.Sprintf("the nodes have %d and %d adapters", len(ours), len(theirs))
			rail.Lacking = v1alpha1.PlaceSender
			if len(theirs) < len(ours) {
				rail.Lacking = v1alpha1.PlaceReceiver
			}
		}
		if err := lines.Encode(rail); err != nil {
			return err
		}
	}
	return nil
}

// match pairs adapters of one name, since like nodes name their rails alike, and then the rest in
// order. Where one side has more, the other's are used again.
func match(ours, theirs []end) (pairs [][2]end) {
	spare := func(of, other []end) []end {
		return slices.DeleteFunc(slices.Clone(of), func(e end) bool {
			return slices.ContainsFunc(other, func(o end) bool { return o.IBDev == e.IBDev })
		})
	}
	for _, e := range ours {
		if i := slices.IndexFunc(theirs, func(o end) bool { return o.IBDev == e.IBDev }); i >= 0 {
			pairs = append(pairs, [2]end{e, theirs[i]})
		}
	}
	from := spare(ours, theirs)
	to := spare(theirs, ours)
	for i := range max(len(from), len(to)) {
		pair := [2]end{ours[i%len(ours)], theirs[i%len(theirs)]}
		if i < len(from) {
			pair[0] = from[i]
		}
		if i < len(to) {
			pair[1] = to[i]
		}
		pairs = append(pairs, pair)
	}
	return pairs
}

type sender struct {
	options Options
	peer    netip.AddrPort
	client  *http.Client
}

func (s sender) ask(ctx context.Context, method, path string, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+s.peer.String()+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	return s.client.Do(request)
}

func (s sender) theirEnds(ctx context.Context) (theirs []end, last error) {
	err := wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, s.options.Timeout, true,
		func(ctx context.Context) (bool, error) {
			response, err := s.ask(ctx, http.MethodGet, "/adapters", nil)
			if err == nil {
				defer response.Body.Close()
				err = json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&theirs)
			}
			if ctx.Err() == nil {
				last = err
			}
			return err == nil && len(theirs) > 0, nil
		})
	return theirs, cmp.Or(last, err)
}

func (s sender) measure(ctx context.Context, from, to end, seconds int) v1alpha1.Measurement {
	rail := v1alpha1.Measurement{
		FromAdapter: from.IBDev, ToAdapter: to.IBDev, LinkType: from.LinkType, Reason: v1alpha1.ReasonUsable,
		LinkGbps: float64(min(from.RateMbps, to.RateMbps)) / 1000, Emulated: from.Emulated || to.Emulated,
		PathGbps: float64(min(from.PathMbps, to.PathMbps)) / 1000,
	}
	var f *finding
	switch {
	// One end's lack of proof must not hide the other's fault.
	case to.Reason != v1alpha1.ReasonUsable && (from.Reason == v1alpha1.ReasonUsable || from.Reason.Inconclusive()):
		f = found(to.Reason, "at the receiver: %s", to.Message)
		rail.Fault = v1alpha1.PlaceReceiver
	case from.Reason != v1alpha1.ReasonUsable:
		f = found(from.Reason, "at the sender: %s", from.Message)
		rail.Fault = v1alpha1.PlaceSender
	case from.LinkType != to.LinkType:
		f = found(v1alpha1.ReasonTransferFailed,
			"%s cannot reach %s; check like nodes, or name a class of one link type", from.LinkType, to.LinkType)
	default:
		rail.Gbps, f = s.try(ctx, from, to, seconds)
		if f == nil {
			rail.LatencyMicroseconds, f = s.try(ctx, from, to, 0)
		}
	}
	if f != nil {
		rail.Reason, rail.Message = f.reason, f.message
	}
	return rail
}

func (s sender) try(ctx context.Context, from, to end, seconds int) (float64, *finding) {
	limit := s.options.Timeout + time.Duration(seconds)*time.Second
	ctx, stop := context.WithTimeout(ctx, limit)
	defer stop()
	switch value, err := despiteClock(func() (float64, error) { return s.run(ctx, from, to, seconds) }); {
	case value > 0:
		return value, nil
	case ctx.Err() != nil:
		return 0, found(v1alpha1.ReasonTimeout,
			"the transfer did not finish in %s; check that TCP port %d of the receiver can be reached, "+
				"then the path between the adapters, and both kernel logs", limit, s.peer.Port()+1)
	case err == nil:
		return 0, found(v1alpha1.ReasonTransferFailed,
			"no message arrived in %d seconds; look at the path between the adapters", seconds)
	default:
		return 0, explain("the transfer", err, from.path, readMemlock())
	}
}

func (s sender) run(ctx context.Context, from, to end, seconds int) (float64, error) {
	address := s.peer.Addr()
	if to.LinkType == v1alpha1.LinkIWARP && to.GID != nil {
		address, _ = netip.ParseAddr(to.GID.Address)
	}
	t := trial{IBDev: to.IBDev, Seconds: seconds, IPv6: address.Is6()}
	body, _ := json.Marshal(t) // Plain fields always encode.
	response, err := s.ask(ctx, http.MethodPost, "/trial", body)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()

	var complaint []byte
	answer := io.LimitReader(response.Body, 1024)
	ended := make(chan struct{})
	go func() {
		complaint, _ = io.ReadAll(answer)
		close(ended)
	}()
	e := t.exchange(from.IBDev, from.path, int(s.peer.Port())+1, address)
	said, err := e.runClient(ctx, ended)
	if err == nil {
		return strconv.ParseFloat(string(e.finished.FindSubmatch(said)[1]), 64)
	}
	// A receiver that fails after the two have met leaves the client with only a broken socket.
	select {
	case <-ended:
		if len(complaint) > 0 {
			err = errors.Join(errors.New(strings.TrimSpace(string(complaint))), err)
		}
	case <-time.After(time.Second):
	}
	return 0, err
}
