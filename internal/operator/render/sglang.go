package render

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

func sgLang() program {
	return program{
		connector:    v1alpha1.ConnectorMooncake,
		transferPort: DefaultSGLangTransferPort,
		target:       v1alpha1.RoleDecode,
		configure:    configureSGLang,
		spanning:     sgLangSpanning(),
		// Its entrypoint is the router.
		routerImage: "lmsysorg/sgl-model-gateway:v0.3.2",
		routerArgs:  []string{"--pd-disaggregation"},
	}
}

// sgLangPool is a low estimate of twice a GPU's KV memory, which depends on the GPU and the model. To fix the size
// instead would stop each release of SGLang that insists on a pool larger than the GPU's.
const sgLangPool = 32 << 30

func configureSGLang(m model, p *pod, role v1alpha1.Role) (pinned int64) {
	p.main().Command = []string{"python3", "-m", "sglang.launch_server"}
	p.addArgs("--model-path", m.weights())
	p.addArgs(m.commonArgs()...)
	if m.store != nil {
		// Both roles need the same size.
		p.addArgs("--page-size", "64")
	}
	// Decode turns off the radix cache, which the hierarchical cache needs.
	if m.store != nil && role.Type != v1alpha1.RoleDecode {
		pinned = m.useHierarchicalCache(p, role)
	}
	if m.split {
		m.disaggregate(p, role.Type)
	}
	return pinned
}

func (m model) useHierarchicalCache(p *pod, role v1alpha1.Role) (pinned int64) {
	p.addArgs("--enable-hierarchical-cache", "--hicache-storage-backend", "mooncake",
		"--hicache-storage-backend-extra-config", encode(map[string]string{"extra_backend_tag": prefixPlaceholder}))
	p.joinStore(*m.store)
	// Otherwise each engine becomes a member.
	p.setEnv(segmentSize, "0")

	// SGLang counts in whole decimal gigabytes.
	const gigabyte = 1e9
	var size int64
	if m.cache.HostBuffer != nil {
		size = max(1, m.cache.HostBuffer.Value()/gigabyte)
		p.defaultFlag(role.Args, "hicache-size", size)
	}
	return cmp.Or(flagNumber(role.Args, "hicache-size", size)*gigabyte, sgLangPool)
}

func (m model) disaggregate(p *pod, role v1alpha1.RoleType) {
	backend := "nixl"
	if m.Transfer.Connector == v1alpha1.ConnectorNIXL {
		p.setEnv("SGLANG_DISAGGREGATION_NIXL_BACKEND", m.nixlBackend())
	} else {
		backend = "mooncake"
		if !onFabric(m.Transfer.Protocol) {
			backend = "mooncake_tcp"
		}
		p.setEnv("MOONCAKE_PROTOCOL", lower(m.Transfer.Protocol))
		p.pinMooncake(m.Transfer.Protocol)
	}
	port := fmt.Sprint(m.Transfer.Port)
	p.addArgs("--disaggregation-mode", strings.ToLower(string(role)), "--disaggregation-transfer-backend", backend,
		"--disaggregation-bootstrap-port", port)
	if role == v1alpha1.RolePrefill {
		p.addPort("transfer", int32(m.Transfer.Port))
		p.Annotations = map[string]string{"sglang.ai/bootstrap-port": port}
	}
}
