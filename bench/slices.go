package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// measureSlices asks etcd how long a node's slices are. The groups count towards the adapters.
func measureSlices(ctx context.Context, r *rig) ([]figure, error) {
	p, err := r.startDriver(ctx, r.disk)
	if err != nil {
		return nil, err
	}
	var total float64
	for _, slice := range p.slices {
		size, err := r.storedSize(ctx, "/registry/resourceslices/"+slice.Name)
		if err != nil {
			return nil, err
		}
		total += float64(size)
	}
	return []figure{
		{name: "slice_bytes_per_adapter", value: total / float64(len(ibdevsOf(devicesOf(p.slices)))), unit: "bytes"},
		{name: "slices_of_5000_nodes_mib", value: 5000 * total / (1 << 20), unit: "MiB"},
	}, nil
}

func ibdevsOf(devices []resourceapi.Device) (ibdevs []string) {
	for _, device := range devices {
		if name := device.Attributes[v1alpha1.AttributeIBDev].StringValue; name != nil {
			ibdevs = append(ibdevs, *name)
		}
	}
	return ibdevs
}

// storedSize uses etcd's JSON gateway, which spares us its client.
func (r *rig) storedSize(ctx context.Context, key string) (int, error) {
	query, _ := json.Marshal(map[string][]byte{"key": []byte(key)}) // Bytes always encode.
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.EtcdURL+"/v3/kv/range", bytes.NewReader(query))
	if err != nil {
		return 0, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	var found struct{ KVs []struct{ Key, Value []byte } }
	if err := json.NewDecoder(response.Body).Decode(&found); err != nil {
		return 0, fmt.Errorf("read %s from etcd: %w", key, err)
	}
	if len(found.KVs) != 1 {
		return 0, fmt.Errorf("etcd has no key %s", key)
	}
	return len(found.KVs[0].Key) + len(found.KVs[0].Value), nil
}
