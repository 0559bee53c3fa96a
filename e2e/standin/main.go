// Command standin is a STAND-IN for Mooncake, vLLM, SGLang and their routers, for the e2e suite.
// It runs no model, and its blocks are lines of text. It takes their command lines, variables and files, rejects
// what they would, picks a transport as they do, and moves bytes with ib_write_bw where they would use verbs.
package main

import (
	"errors"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
)

func main() {
	// As a container's first process, it would otherwise ignore the signal.
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM)
	go func() {
		<-stop
		drain()
		os.Exit(0)
	}()
	log.Fatal("stand-in: ", run(os.Args))
}

func run(line []string) error {
	program := filepath.Base(line[0])
	args := line[1:]
	switch {
	// The image's entrypoint is tini for Mooncake, and the router for SGLang.
	case program == "standin" && len(args) > 0 && strings.HasPrefix(args[0], "-"):
		return router(args, "pd-disaggregation")
	case program == "standin" && len(args) > 0:
		return run(args)
	case program == "mooncake_master":
		return leader(args)
	case program == "mc_store_rest_server":
		return member(args)
	case program == "vllm" && len(args) > 1 && args[0] == "serve":
		return vllm(args[1], args[2:])
	case program == "python3" && len(args) > 1 && args[0] == "-m" && args[1] == "sglang.launch_server":
		return sglang(args[2:])
	case program == "vllm-router":
		return router(args, "vllm-pd-disaggregation")
	}
	return errors.New("no such program: " + strings.Join(line, " "))
}
