package render

import "cmp"

// The ports of a spec that names none. Admission checks a spec's own against them.
const (
	DefaultLeaderPort  = 50051
	DefaultAdminPort   = 9003
	DefaultMemberPort  = 8080
	DefaultTransferMin = 15000
	DefaultTransferMax = 17000

	DefaultEnginePort         = 8000
	DefaultVLLMTransferPort   = 5600
	DefaultSGLangTransferPort = 8998
)

func portOr[T ~int32](given T, unset int32) int32 { return cmp.Or(int32(given), unset) }
