package main

import (
	"bufio"
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	lws "sigs.k8s.io/lws/api/leaderworkerset/v1"
	"sigs.k8s.io/yaml"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/operator/render"
)

// These tests run the stand-in on loopback, with the command lines, variables and files that the operator renders.

func TestMain(m *testing.M) {
	if os.Getenv("STANDIN_MAIN") != "" {
		main()
	}
	m.Run()
}

func freePort(t *testing.T) int {
	listener, err := listen("127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

// process is a running program.
type process struct {
	*exec.Cmd

	address string
	log     *bufio.Scanner
}

func command(t *testing.T, line []string, env ...string) *exec.Cmd {
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), self)
	cmd.Args = line
	cmd.Env = append([]string{"STANDIN_MAIN=1"}, env...)
	return cmd
}

func startProcess(t *testing.T, port int, line []string, env ...string) process {
	cmd := command(t, line, env...)
	said, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	p := process{cmd, fmt.Sprint("127.0.0.1:", port), bufio.NewScanner(said)}
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", p.address)
		require.NoError(collect, err, "%q", line)
		_ = conn.Close()
	}, 30*time.Second, 10*time.Millisecond)
	return p
}

// startStore returns the leader's address. Its admin port is not the usual one, as if that were closed to tenants.
func startStore(t *testing.T) string {
	rpc := freePort(t)
	rest := freePort(t)
	leader := startProcess(t, rpc, []string{"mooncake_master", fmt.Sprint("--rpc_port=", rpc), fmt.Sprint("--metrics_port=", freePort(t))})
	startProcess(t, rest, []string{"mc_store_rest_server", "--port", fmt.Sprint(rest)}, "MOONCAKE_MASTER="+leader.address)
	return leader.address
}

// tenant has a claim named "weights" in its namespace.
type tenant struct {
	namespace, weights string
	engine             v1alpha1.EngineType
	tensorParallel     string
	// split makes it the prefill of a pair.
	split     bool
	sharedKey string
}

func (n tenant) start(t *testing.T, leader string) process {
	port := freePort(t)
	md := new(v1alpha1.ModelDeployment)
	require.NoError(t, yaml.Unmarshal(fmt.Appendf(nil, `{metadata: {name: chat, namespace: %s}, spec: {
		model: {name: org/model, volume: {persistentVolumeClaim: {claimName: weights}}},
		engine: {type: %s, image: engine, port: %d}, transfer: {port: %d},
		kvCache: {remote: {address: %q, protocol: TCP}, sharedKey: %q},
		roles: [{name: a, args: [--tensor-parallel-size, %q]}]}}`,
		n.namespace, n.engine, port, freePort(t), leader, n.sharedKey, cmp.Or(n.tensorParallel, "1")), md))
	if n.split {
		md.Spec.Roles[0].Type = v1alpha1.RolePrefill
	}
	objects, err := render.Model(md, nil, render.Options{})
	require.NoError(t, err)
	pod := objects[0].(*appsv1.Deployment).Spec.Template

	root := t.TempDir()
	for file, content := range map[string]string{"models/weights/weights": n.weights, "etc/mooncake/config.json": pod.Annotations["fabric-dra.io/mooncake-config"]} {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(root, file)), 0o750))
		require.NoError(t, os.WriteFile(filepath.Join(root, file), []byte(content), 0o600))
	}
	line, env := onHost(pod.Spec.Containers[0], root)
	return startProcess(t, port, line, env...)
}

// onHost moves a container's mounts below root, and gives it loopback for its Pod's address.
func onHost(c corev1.Container, root string) (line, env []string) {
	moved := strings.NewReplacer("/models/", root+"/models/", "/etc/", root+"/etc/", "0.0.0.0", "127.0.0.1")
	for _, arg := range append(c.Command, c.Args...) {
		line = append(line, moved.Replace(arg))
	}
	for _, variable := range c.Env {
		env = append(env, variable.Name+"="+cmp.Or(moved.Replace(variable.Value), "127.0.0.1"))
	}
	return line, env
}

func (p process) complete(t *testing.T, c completion) transfer {
	made, err := post[[]transfer](t.Context(), p.address, "/v1/completions", c)
	require.NoError(t, err)
	require.Len(t, made, 1)
	return made[0]
}

func TestAnEngineReadsOnlyBlocksLikeItsOwn(t *testing.T) {
	leader := startStore(t)
	const vLLM, sgLang = v1alpha1.EngineVLLM, v1alpha1.EngineSGLang
	for name, c := range map[string]struct {
		first, second tenant
		shares        bool
	}{
		"two replicas":           {tenant{"a", "base", vLLM, "", false, ""}, tenant{"a", "base", vLLM, "", false, ""}, true},
		"two replicas of SGLang": {tenant{"a", "base", sgLang, "", false, ""}, tenant{"a", "base", sgLang, "", false, ""}, true},
		"other weights":          {tenant{"a", "base", vLLM, "", false, ""}, tenant{"b", "tuned", vLLM, "", false, ""}, false},
		"with NIXL":              {tenant{"a", "base", vLLM, "", false, ""}, tenant{"a", "base", vLLM, "", true, ""}, false},
		"tensor parallelism":     {tenant{"a", "base", sgLang, "1", false, ""}, tenant{"a", "base", sgLang, "2", false, ""}, false},
		"a shared key":           {tenant{"a", "base", vLLM, "", false, "k"}, tenant{"b", "base", vLLM, "", false, "k"}, true},
		"a shared key, and NIXL": {tenant{"a", "base", vLLM, "", false, "k"}, tenant{"b", "base", vLLM, "", true, "k"}, false},
		"a shared key, and size": {tenant{"a", "base", sgLang, "1", false, "k"}, tenant{"b", "base", sgLang, "2", false, "k"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			first := c.first.start(t, leader)
			second := c.second.start(t, leader)
			right := second.complete(t, completion{}).Block
			written := first.complete(t, completion{Prompt: name})
			require.Equal(t, "store", written.Leg)
			require.Equal(t, c.shares, written.Block == right, "the engines' own blocks")

			read := second.complete(t, completion{Prompt: name})
			assert.Equal(t, right, read.Block)
			assert.Equal(t, c.shares, read.Leg == "hit")
			assert.Equal(t, "hit", first.complete(t, completion{Prompt: name}).Leg)
		})
	}
}

func TestAnEngineFinishesItsRequestsBeforeItLeaves(t *testing.T) {
	engine := tenant{namespace: "a", weights: "base", engine: v1alpha1.EngineVLLM}.start(t, startStore(t))
	go func() {
		engine.log.Scan()
		assert.NoError(t, engine.Process.Signal(syscall.SIGTERM))
	}()
	assert.Equal(t, "store", engine.complete(t, completion{Seconds: 1}).Leg)
	assert.NoError(t, engine.Wait())
}

func TestThePodsOfAReplicaMeet(t *testing.T) {
	for _, engine := range []v1alpha1.EngineType{v1alpha1.EngineVLLM, v1alpha1.EngineSGLang} {
		port := freePort(t)
		rendezvous := fmt.Sprint(freePort(t))
		md := new(v1alpha1.ModelDeployment)
		require.NoError(t, yaml.Unmarshal(fmt.Appendf(nil,
			`{metadata: {name: a}, spec: {model: {name: m}, engine: {type: %s, image: e, port: %d}, roles: [{name: a, size: 2}]}}`, engine, port), md))
		objects, err := render.Model(md, nil, render.Options{})
		require.NoError(t, err)
		pods := objects[0].(*lws.LeaderWorkerSet).Spec.LeaderWorkerTemplate
		lineOf := func(pod *corev1.PodTemplateSpec, index string) []string {
			line, _ := onHost(pod.Spec.Containers[0], "")
			filled := strings.NewReplacer("$(LWS_WORKER_INDEX)", index, "$(LWS_LEADER_ADDRESS)", "127.0.0.1", "29501", rendezvous, ":20000", ":"+rendezvous)
			for i := range line {
				line[i] = filled.Replace(line[i])
			}
			return line
		}
		refused := func(want string, line []string, env ...string) {
			said, err := command(t, line, env...).CombinedOutput()
			require.Error(t, err)
			assert.Contains(t, string(said), want)
		}
		refused("invalid int value", lineOf(&pods.WorkerTemplate, "$(LWS_WORKER_INDEX)"))
		refused("no rank 2", lineOf(&pods.WorkerTemplate, "2"))
		refused("does not divide", append(lineOf(&pods.WorkerTemplate, "1"), "--tensor-parallel-size", "3"))
		refused("network IB not found", lineOf(&pods.WorkerTemplate, "1"), "NCCL_NET=IB", "NCCL_IB_HCA==none")
		if engine == v1alpha1.EngineVLLM {
			refused("headless", lineOf(pods.LeaderTemplate, "1"))
		}

		worker := command(t, lineOf(&pods.WorkerTemplate, "1"), "NCCL_IB_HCA==none")
		require.NoError(t, worker.Start())
		t.Cleanup(func() { _ = worker.Wait() })
		made := startProcess(t, port, lineOf(pods.LeaderTemplate, "0"), "NCCL_IB_HCA==none").complete(t, completion{})
		assert.Equal(t, "collective over tcp", made.Leg+" over "+made.Transport)
	}
}
