package v1alpha1

import (
	"fmt"
	"strconv"
	"strings"
)

// Traffic says how the switches are to treat a grant's packets. The libraries of `exportEnv` and the probe are told of
// it.
type Traffic struct {
	// TrafficClass is from 0 to 255; on RoCE, four times the DSCP plus the ECN bits. Only a class may set it.
	TrafficClass *int `json:"trafficClass,omitempty"`
	// ServiceLevel is from 0 to 15. Only a class may set it.
	ServiceLevel *int `json:"serviceLevel,omitempty"`
	// PartitionKey names an InfiniBand partition of which each port is a full member, such as `0x8001`.
	// By default it is the first such partition. Only a class may set it.
	PartitionKey PartitionKey `json:"partitionKey,omitempty"`
}

// PartitionKey is a number of 16 bits, in hex after `0x` or else in decimal.
type PartitionKey string

// Partition returns the key's low 15 bits, or 0 for an empty key. The top bit only tells the kind of membership.
func (k PartitionKey) Partition() (uint16, error) {
	if k == "" {
		return 0, nil
	}
	base := 10
	digits, isHex := strings.CutPrefix(strings.ToLower(string(k)), "0x")
	if isHex {
		base = 16
	}
	key, err := strconv.ParseUint(digits, base, 16)
	if err != nil || key&0x7fff == 0 {
		return 0, fmt.Errorf("%.20q names no partition; give a key from 0x8001 to 0xffff", k)
	}
	return uint16(key & 0x7fff), nil
}

// UnmarshalJSON also takes a number, which is what YAML makes of a bare 0x8001.
func (k *PartitionKey) UnmarshalJSON(data []byte) error {
	return unmarshalTextOrNumber(data, (*string)(k))
}
