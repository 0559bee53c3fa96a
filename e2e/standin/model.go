package main

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// model is what decides a KV block, and the little of it that the real engines put into a block's key.
type model struct {
	// weights is the text of the file "weights" in the model's folder, or else the name on the hub.
	weights string
	layout  string
	// keyPrefix has the operator's prefix and, for vLLM, the last part of the model's path.
	keyPrefix string
}

func loadModel(location string, f flags) (model, error) {
	m := model{
		weights: location + "@" + f.or("revision", "main"),
		layout:  fmt.Sprintf("tp%s/%s", f.or("tensor-parallel-size", "1"), f.or("kv-cache-dtype", "auto")),
	}
	if path.IsAbs(location) {
		data, err := os.ReadFile(filepath.Join(location, "weights"))
		if err != nil {
			return m, err
		}
		m.weights = strings.TrimSpace(string(data))
	}
	return m, nil
}

// throughStore answers from the store's block if it has one under the key, whoever made it. With no prompt it only
// puts.
func (e *engine) throughStore(ctx context.Context, prompt string) (transfer, error) {
	own := block{Key: e.keyPrefix + "@" + prompt, Value: e.weights + " as " + e.layout}
	if prompt != "" {
		if found, err := e.store.get(ctx, own.Key); err != nil || found != "" {
			return transfer{Leg: "hit", Block: found}, err
		}
	}
	return e.store.put(ctx, own)
}
