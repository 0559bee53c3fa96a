package render

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

// vLLM transfers through NIXL only: its router, when it discovers Pods, never tells the Mooncake
// connector whom to fetch from, and decode quietly recomputes.
func vLLM() program {
	return program{
		connector:     v1alpha1.ConnectorNIXL,
		transferPort:  DefaultVLLMTransferPort,
		target:        v1alpha1.RolePrefill,
		configure:     configureVLLM,
		spanning:      vLLMSpanning(),
		routerImage:   "vllm/vllm-router:v0.1.17",
		routerCommand: []string{"vllm-router"},
		routerArgs:    []string{"--vllm-pd-disaggregation", "--kv-connector", "nixl"},
	}
}

// kvTransferConfig is the value of --kv-transfer-config.
type kvTransferConfig struct {
	Connector         string         `json:"kv_connector"`
	Role              string         `json:"kv_role"`
	LoadFailurePolicy string         `json:"kv_load_failure_policy,omitempty"`
	Extra             connectorExtra `json:"kv_connector_extra_config"`
}

type connectorExtra struct {
	Backends    []string `json:"backends,omitempty"`
	CachePrefix string   `json:"cache_prefix,omitempty"`
	// LookupAsync keeps a silent leader from holding up every request's step.
	LookupAsync bool               `json:"lookup_async,omitempty"`
	Connectors  []kvTransferConfig `json:"connectors,omitempty"`
}

const vLLMBuffer = 4 << 30

func configureVLLM(m model, p *pod, role v1alpha1.Role) (pinned int64) {
	p.main().Command = []string{"vllm", "serve"}
	p.addArgs(m.weights())
	p.addArgs(m.commonArgs()...)
	// Without it, vLLM aborts the requests that it has.
	p.defaultFlag(role.Args, "shutdown-timeout", drainTimeout)

	directRole, storeRole := "kv_producer", "kv_both"
	if role.Type == v1alpha1.RoleDecode {
		directRole, storeRole = "kv_consumer", "kv_consumer"
	}
	var connectors []kvTransferConfig
	if m.split {
		connectors = append(connectors, kvTransferConfig{
			Connector: "NixlConnector", Role: directRole, Extra: connectorExtra{Backends: []string{m.nixlBackend()}},
		})
		p.setPodIP("VLLM_NIXL_SIDE_CHANNEL_HOST")
		p.setEnv("VLLM_NIXL_SIDE_CHANNEL_PORT", fmt.Sprint(m.Transfer.Port))
		p.addPort("transfer", int32(m.Transfer.Port))
	}
	if m.store != nil {
		extra := connectorExtra{CachePrefix: prefixPlaceholder, LookupAsync: true}
		connectors = append(connectors, kvTransferConfig{
			Connector: "MooncakeStoreConnector", Role: storeRole, Extra: extra,
		})
		pinned = cmp.Or(m.cache.HostBuffer, new(bytesOf(vLLMBuffer))).Value()
		p.mountStoreConfig(*m.store, pinned)
	}

	var config kvTransferConfig
	switch len(connectors) {
	case 0:
		return 0
	case 1:
		config = connectors[0]
	default:
		config = kvTransferConfig{
			Connector: "MultiConnector", Role: directRole, Extra: connectorExtra{Connectors: connectors},
		}
	}
	// A lost member should cost time, not requests. But the policy covers both connectors,
	// and would hide a broken leg from prefill to decode.
	if m.store != nil && role.Type != v1alpha1.RoleDecode {
		config.LoadFailurePolicy = "recompute"
	}
	p.addArgs("--kv-transfer-config", encode(config))
	return pinned
}

const storeConfigVolume = "mooncake-config"

// mountStoreConfig keeps the file in an annotation, so that each Pod has the one it was made with.
func (p *pod) mountStoreConfig(store v1alpha1.RemoteStore, buffer int64) {
	const annotation, dir, file = v1alpha1.DriverName + "/mooncake-config", "/etc/mooncake", "config.json"
	p.Annotations = map[string]string{annotation: encode(struct {
		Mode           string `json:"mode"`
		MetadataServer string `json:"metadata_server"`
		Leader         string `json:"master_server_address"`
		SegmentSize    int    `json:"global_segment_size"`
		BufferSize     int64  `json:"local_buffer_size"`
		Protocol       string `json:"protocol"`
		// The devices are not known before allocation; the claim's MC_TE_FILTERS names them.
		Devices string `json:"device_name"`
	}{"standalone-store", "P2PHANDSHAKE", store.Address, 0, buffer, lower(store.Protocol), ""})}
	p.mount(corev1.Volume{
		Name: storeConfigVolume, VolumeSource: corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{
			Items: []corev1.DownwardAPIVolumeFile{{
				Path: file,
				FieldRef: &corev1.ObjectFieldSelector{
					APIVersion: "v1", FieldPath: "metadata.annotations['" + annotation + "']",
				},
			}},
		}},
	}, corev1.VolumeMount{MountPath: dir, ReadOnly: true})
	p.setEnv("MOONCAKE_CONFIG_PATH", dir+"/"+file)
	p.setPodIP("VLLM_HOST_IP")
	// Engines find each other's blocks only if they hash alike.
	p.setEnv("PYTHONHASHSEED", "0")
	p.pinMooncake(store.Protocol)
}
