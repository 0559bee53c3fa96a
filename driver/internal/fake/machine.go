package fake

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"sync"

	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
)

// Machine is a node whose hardware can be exchanged while it runs. Its methods may be called concurrently.
type Machine struct {
	real *inventory.Scanner

	mu       sync.Mutex
	scanner  *inventory.Scanner
	dir      string
	identity string
}

// NewMachine returns a machine that shows its real hardware until it is given a profile.
func NewMachine(sysfsRoot string) *Machine {
	scanner := inventory.NewScanner(sysfsRoot)
	return &Machine{real: scanner, scanner: scanner}
}

// Become renders a profile into a temporary folder, or with nil returns to the real hardware.
// It returns what the new machine has.
func (m *Machine) Become(p *Profile, faults Faults) (inventory.Inventory, []inventory.GPU, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if p == nil {
		m.replace(m.real, "", "")
		return inventory.Inventory{}, nil, nil
	}
	dir, err := os.MkdirTemp("", "fabric-sysfs-")
	if err != nil {
		return inventory.Inventory{}, nil, fmt.Errorf("render the profile: %w; set TMPDIR to a writable folder", err)
	}
	scanner := inventory.NewScanner(dir)
	renderErr := Render(dir, *p, faults)
	inv, err := scanner.Scan()
	if err = cmp.Or(renderErr, err); err != nil {
		_ = os.RemoveAll(dir)
		return inventory.Inventory{}, nil, fmt.Errorf("render the profile: %w", err)
	}
	encoded, _ := json.Marshal(p.Adapters) // Checked values always encode.
	m.replace(scanner, dir, fmt.Sprintf("fake-%.8x", sha256.Sum256(encoded)))
	return inv, scanner.GPUs(), nil
}

// Close removes the rendered tree.
func (m *Machine) Close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.scanner.Close()
	_ = os.RemoveAll(m.dir)
}

func (m *Machine) replace(scanner *inventory.Scanner, dir, identity string) {
	m.scanner.Close()
	_ = os.RemoveAll(m.dir)
	m.scanner, m.dir, m.identity = scanner, dir, identity
}

// Scan runs the real discovery on the present tree.
func (m *Machine) Scan() (inventory.Inventory, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	inv, err := m.scanner.Scan()
	inv.Machine = m.identity
	return inv, err
}

// Pulse is that of the present tree.
func (m *Machine) Pulse() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.scanner.Pulse()
}

// Stamp is that of the present tree, and differs from any other tree's.
func (m *Machine) Stamp() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.dir + m.scanner.Stamp()
}
