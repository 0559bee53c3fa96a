package render

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	lws "sigs.k8s.io/lws/api/leaderworkerset/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// This file has the command line of an engine that spans the Pods of a replica.

// spanning is how one engine does that.
type spanning struct {
	// meet returns the flags by which a Pod finds its leader, which listens on port.
	meet func(leader string, port int32) []string
	port int32
	// reserved are the flags that would make the Pods meet otherwise, or serve apart.
	reserved []string
	// forWorker turns the leader's arguments into a worker's.
	forWorker func(args []string) []string
	// ranks returns how many GPUs the arguments need, or 0 if they name no parallel size.
	ranks func(args []string) (int64, error)
}

func vLLMSpanning() spanning {
	return spanning{
		meet: func(leader string, port int32) []string {
			return []string{
				"--master-addr", leader, "--master-port", fmt.Sprint(port), "--distributed-executor-backend", "mp",
			}
		},
		port: 29501,
		reserved: []string{
			"master-addr", "master-port", "distributed-executor-backend", "headless", "data-parallel-backend",
			"data-parallel-address",
			"data-parallel-rank", "data-parallel-start-rank", "data-parallel-external-lb", "data-parallel-hybrid-lb",
		},
		// It refuses to count API servers where it has none.
		forWorker: func(args []string) []string {
			return append(withoutFlags(longFlags(args), []string{"api-server-count"}), "--headless")
		},
		ranks: func(args []string) (int64, error) {
			args = longFlags(args)
			if hasFlag(args, "nnodes") || hasFlag(args, "node-rank") {
				return 0, errors.New("the operator sets nnodes and node-rank from the role's size; remove them")
			}
			return product(args, "tensor-parallel-size", "pipeline-parallel-size", "data-parallel-size",
				"prefill-context-parallel-size")
		},
	}
}

// longFlags spells out those of vLLM's short flags that matter here.
func longFlags(args []string) []string {
	return respelt(args, map[string]string{
		"-tp": "tensor-parallel-size", "-pp": "pipeline-parallel-size", "-dp": "data-parallel-size",
		"-pcp": "prefill-context-parallel-size", "-n": "nnodes", "-r": "node-rank", "-asc": "api-server-count",
	})
}

func sgLangSpanning() spanning {
	return spanning{
		meet: func(leader string, port int32) []string {
			return []string{"--dist-init-addr", fmt.Sprint(leader, ":", port)}
		},
		// With attention in data parallel it takes the next few too. Mooncake's range is below.
		port:      20000,
		reserved:  []string{"dist-init-addr", "nccl-init-addr"},
		forWorker: slices.Clone[[]string],
		ranks: func(args []string) (int64, error) {
			args = respelt(args, map[string]string{
				"--tp": "tensor-parallel-size", "--tp-size": "tensor-parallel-size", "--pp": "pipeline-parallel-size",
				"--pp-size": "pipeline-parallel-size", "--dp": "data-parallel-size", "--dp-size": "data-parallel-size",
			})
			// It divides the tensor-parallel ranks, and adds none.
			if flagNumber(args, "data-parallel-size", 1) > 1 && !hasFlag(args, "enable-dp-attention") {
				return 0, errors.New("SGLang has data parallelism over several nodes only with " +
					"--enable-dp-attention; add that, or use replicas")
			}
			return product(args, "tensor-parallel-size", "pipeline-parallel-size")
		},
	}
}

func respelt(args []string, long map[string]string) []string {
	args = slices.Clone(args)
	for i, arg := range args {
		if flag, _, _ := strings.Cut(arg, "="); long[flag] != "" {
			args[i] = "--" + long[flag] + arg[len(flag):]
		}
	}
	return args
}

// product multiplies the values of those flags that are given, and is 0 for none.
func product(args []string, flags ...string) (ranks int64, err error) {
	// So that four cannot overflow.
	const maxSize = 1 << 15
	for _, flag := range flags {
		if !hasFlag(args, flag) {
			continue
		}
		size := flagNumber(args, flag, 0)
		if size < 1 || size > maxSize {
			return 0, fmt.Errorf("the flag %s needs a number from 1 to %d", flag, maxSize)
		}
		ranks = cmp.Or(ranks, 1) * size
	}
	return ranks, nil
}

// span gives an engine the flags of a replica of several Pods, and returns what is wrong with its parallel sizes.
func (m model) span(p *pod, role v1alpha1.Role, path string) error {
	if role.Size <= 1 {
		return nil
	}
	s := m.program.spanning
	size := int64(role.Size)
	// LeaderWorkerSet gives each container these variables, and the kubelet fills them in.
	p.main().Args = slices.Concat(p.main().Args,
		[]string{"--nnodes", fmt.Sprint(size), "--node-rank", "$(" + lws.LwsWorkerIndex + ")"},
		s.meet("$("+lws.LwsLeaderAddress+")", s.port))
	p.addPort("rendezvous", s.port)

	gpus := size
	if role.GPUs != nil {
		gpus *= int64(role.GPUs.Count)
	}
	switch ranks, err := s.ranks(role.Args); {
	case err != nil:
		return fmt.Errorf("%s.args: %w", path, err)
	// That file may have the sizes.
	case hasFlag(role.Args, "config"):
	case ranks == 0:
		p.addArgs("--tensor-parallel-size", strconv.FormatInt(gpus, 10))
	case role.GPUs != nil && ranks != gpus:
		return fmt.Errorf("%s.args: the parallel sizes multiply to %d, and %d Pods of %d GPUs have %d; "+
			"change the sizes, size or gpus.count",
			path, ranks, size, role.GPUs.Count, gpus)
	case ranks%size != 0:
		return fmt.Errorf("%s.args: the parallel sizes multiply to %d, which %d Pods cannot share evenly; "+
			"change them or size", path, ranks, size)
	}
	return nil
}
