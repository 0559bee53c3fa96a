// Package cdi writes device nodes, environment variables and a memlock limit as Container Device
// Interface specs, one file for each claim.
package cdi

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"tags.cncf.io/container-device-interface/pkg/parser"
	specs "tags.cncf.io/container-device-interface/specs-go"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/internal/atomicfile"
	"github.com/fabric-dra/fabric-dra/internal/hook"
)

const (
	vendor = v1alpha1.DriverName
	// A class of one letter panics containerd 2.2.
	class = "claim"

	filePrefix = vendor + "-" + class + "_"
	fileSuffix = ".json"
)

// Device is a set of edits that a container gets together.
type Device struct {
	// Name is unique in its claim.
	Name  string
	Nodes []Node
	// Env holds NAME=value entries, which override the container's own.
	Env []string
	// Memlock is nil to leave the limit alone.
	Memlock *Memlock
	// NeedsNRI keeps the container from starting unless the driver's NRI plugin has completed this device.
	NeedsNRI bool
}

// Node is a character device that the container may read and write, but not make again.
type Node struct {
	Path         string
	Major, Minor int64
	Mode         fs.FileMode
}

// Memlock is a limit of locked memory. A container with several gets the largest.
type Memlock struct {
	// Bytes is math.MaxUint64 for no limit.
	Bytes uint64
	// AtMost keeps the runtime's own limit where that is lower.
	AtMost bool
}

// Dir is a folder that the container runtime reads specs from.
// Calls for different claims may be concurrent; calls for one claim may not.
type Dir struct {
	Path string
	// HookPath is where the runtime finds fabric-hook. Without it, no Device may set Memlock or NeedsNRI.
	HookPath string
}

// ID returns the name by which the runtime is asked for a claim's device.
func ID(claim, device string) string {
	return parser.QualifiedName(vendor, class, deviceName(claim, device))
}

func deviceName(claim, device string) string { return claim + "_" + device }

// Write replaces a claim's spec atomically. Since any change makes the runtime parse every
// spec again, it writes nothing if the file is already right. It does not wait for the disk:
// device numbers do not outlast a reboot, so the spec must be written again then anyway.
func (d Dir) Write(claim string, devices []Device) error {
	path, err := d.file(claim)
	if err != nil {
		return err
	}
	data, err := d.encode(claim, devices)
	if err == nil {
		err = atomicfile.WriteDerived(path, data, 0o644)
	}
	if err != nil {
		return fmt.Errorf("write CDI spec: %w", err)
	}
	return nil
}

// Read returns the names, nodes and variables of the devices in a claim's spec.
func (d Dir) Read(claim string) ([]Device, error) {
	path, err := d.file(claim)
	if err != nil {
		return nil, err
	}
	var spec specs.Spec
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &spec)
	}
	var devices []Device
	for _, stored := range spec.Devices {
		device := Device{Name: strings.TrimPrefix(stored.Name, deviceName(claim, "")), Env: stored.ContainerEdits.Env}
		for _, node := range stored.ContainerEdits.DeviceNodes {
			if node != nil {
				device.Nodes = append(device.Nodes, Node{Path: node.Path, Major: node.Major, Minor: node.Minor})
			}
		}
		devices = append(devices, device)
	}
	return devices, err
}

// Remove deletes a claim's spec, if it has one.
func (d Dir) Remove(claim string) error {
	path, err := d.file(claim)
	if err != nil {
		return err
	}
	if err := atomicfile.Remove(path); err != nil {
		return fmt.Errorf("remove CDI spec: %w", err)
	}
	return nil
}

// Claims lists the claims that have a spec. The files of other writers are not among them.
func (d Dir) Claims() ([]string, error) {
	entries, err := os.ReadDir(d.Path)
	var claims []string
	for _, entry := range entries {
		if rest, ours := strings.CutPrefix(entry.Name(), filePrefix); ours {
			if claim, isSpec := strings.CutSuffix(rest, fileSuffix); isSpec {
				claims = append(claims, claim)
			}
		}
	}
	return claims, err
}

func (d Dir) file(claim string) (string, error) {
	if err := parser.ValidateDeviceName(claim); err != nil {
		return "", fmt.Errorf("claim %q cannot name a CDI spec: %w", claim, err)
	}
	return filepath.Join(d.Path, filePrefix+claim+fileSuffix), nil
}

func (d Dir) encode(claim string, devices []Device) ([]byte, error) {
	if len(devices) == 0 {
		return nil, errors.New("a spec needs a device")
	}
	spec := specs.Spec{Kind: vendor + "/" + class}
	for _, device := range devices {
		edits, err := d.edits(claim, device)
		name := deviceName(claim, device.Name)
		if err = errors.Join(err, parser.ValidateDeviceName(name)); err != nil {
			return nil, fmt.Errorf("device %q: %w", device.Name, err)
		}
		spec.Devices = append(spec.Devices, specs.Device{Name: name, ContainerEdits: edits})
	}
	// A runtime rejects a whole file whose version it does not know.
	var err error
	if spec.Version, err = specs.MinimumRequiredVersion(&spec); err != nil {
		return nil, err
	}
	return json.Marshal(spec)
}

func (d Dir) edits(claim string, device Device) (specs.ContainerEdits, error) {
	edits := specs.ContainerEdits{Env: device.Env}
	for _, node := range device.Nodes {
		edits.DeviceNodes = append(edits.DeviceNodes, &specs.DeviceNode{
			Path: node.Path, Type: "c", Major: node.Major, Minor: node.Minor, FileMode: &node.Mode, Permissions: "rw",
		})
	}
	addHook := func(args []string) {
		edits.Hooks = append(edits.Hooks, &specs.Hook{HookName: "createRuntime", Path: d.HookPath, Args: args})
	}
	if device.Memlock != nil {
		addHook(hook.Memlock(*device.Memlock).Args())
	}
	if device.NeedsNRI {
		addHook(hook.Grant{Claim: claim, Request: device.Name}.Args())
	}
	switch {
	case len(edits.Hooks) > 0 && d.HookPath == "":
		return edits, errors.New("it needs the hook, which is not installed")
	case len(edits.Hooks)+len(edits.Env)+len(edits.DeviceNodes) == 0:
		return edits, errors.New("it has no edits, for which the runtime would reject the whole spec")
	}
	return edits, nil
}
