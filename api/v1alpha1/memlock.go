package v1alpha1

import "encoding/json"

// Memlock is a limit of locked memory: MemlockUnlimited, MemlockInherit or a quantity such as "64Gi".
type Memlock string

const (
	// MemlockUnlimited lifts the limit.
	MemlockUnlimited Memlock = "unlimited"
	// MemlockInherit keeps the container runtime's limit.
	MemlockInherit Memlock = "inherit"
)

// UnmarshalJSON also takes a bare number of bytes, as other Kubernetes quantities do.
func (m *Memlock) UnmarshalJSON(data []byte) error { return unmarshalTextOrNumber(data, (*string)(m)) }

func unmarshalTextOrNumber(data []byte, text *string) error {
	var number json.Number
	if json.Unmarshal(data, &number) == nil {
		*text = string(number)
		return nil
	}
	return json.Unmarshal(data, text)
}
