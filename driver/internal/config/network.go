package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
)

func checkNetwork(n *v1alpha1.Network) error {
	hasIPAM := n.IPAM != nil || len(n.Rails) > 0
	n.Mode = v1alpha1.NetworkMode(strings.ToLower(string(n.Mode)))
	switch n.Mode {
	case v1alpha1.NetworkMove:
	case v1alpha1.NetworkNone:
		if hasIPAM {
			return errors.New("mode: none makes no interface; remove ipam and rails, or choose another mode")
		}
	case v1alpha1.NetworkMacvlan, v1alpha1.NetworkIPVlan:
		if !hasIPAM {
			return errors.New("ipam: a child interface needs an address; give ipam or rails")
		}
	default:
		return fmt.Errorf("mode: %.60q is not none, move, macvlan or ipvlan", n.Mode)
	}
	for i, rail := range n.Rails {
		if _, err := IPAMPlugin(rail.IPAM); err != nil {
			return fmt.Errorf("rails[%d].%w", i, err)
		}
	}
	if n.IPAM == nil {
		return nil
	}
	_, err := IPAMPlugin(n.IPAM)
	return err
}

var pluginName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$`)

// IPAMPlugin returns the file name of the plugin that an ipam object names.
func IPAMPlugin(ipam json.RawMessage) (string, error) {
	var header struct {
		Type string `json:"type"`
	}
	if json.Unmarshal(ipam, &header) != nil || !pluginName.MatchString(header.Type) {
		return "", fmt.Errorf("ipam.type: %.70q is not the name of a CNI plugin, such as host-local", header.Type)
	}
	return header.Type, nil
}
