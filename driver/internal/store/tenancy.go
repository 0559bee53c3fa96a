package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fabric-dra/fabric-dra/driver/internal/network"
	"github.com/fabric-dra/fabric-dra/internal/atomicfile"
)

// Tenancy says which Pod has a claim that is for one Pod only, and what was done to its network.
// Each step is stored before it is taken, so that it can be undone after a crash.
type Tenancy struct {
	Format int `json:"format"`
	// Candidates are the Pods that the claim was reserved for when it was prepared.
	Candidates []types.UID `json:"candidates,omitempty"`

	// Sandbox is nil while no Pod has the claim.
	Sandbox *network.Sandbox `json:"sandbox,omitempty"`
	BootID  string           `json:"bootID,omitempty"`
	Links   []network.Link   `json:"links,omitempty"`
	// MovedDevices are the ibdevs in the Pod's namespace.
	MovedDevices []string `json:"movedDevices,omitempty"`
	Complete     bool     `json:"complete,omitempty"`
}

// HasChanges tells whether there is anything to take back.
func (t Tenancy) HasChanges() bool { return len(t.Links)+len(t.MovedDevices) > 0 }

// LockTenancy is apart from the claim's lock, since an IPAM plugin can take long. The caller may
// hold the claim's lock, but must not take it afterwards.
func (s Store) LockTenancy(ctx context.Context, claim types.UID) (unlock func(), err error) {
	return s.lockName(ctx, "tenancy", string(claim))
}

// Tenancies lists the claims that have one.
func (s Store) Tenancies() ([]types.UID, error) { return s.Claims(tenancies) }

// Tenancy returns nil for a claim that has none. A damaged one is returned empty, with ErrDamaged.
func (s Store) Tenancy(claim types.UID) (*Tenancy, error) {
	path := s.file(tenancies, claim)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err = errors.Join(checkUID(claim), err, checkFormat(path, data)); err != nil {
		return nil, err
	}
	var t Tenancy
	if json.Unmarshal(data, &t) != nil || t.Format != format || t.Sandbox == nil && t.HasChanges() {
		return new(Tenancy), fmt.Errorf("%s is %w", path, ErrDamaged)
	}
	return &t, nil
}

// PutTenancy replaces a claim's tenancy. The caller holds its lock.
func (s Store) PutTenancy(claim types.UID, t Tenancy) error {
	t.Format = format
	data, err := json.Marshal(t)
	if err = errors.Join(err, checkUID(claim)); err != nil {
		return err
	}
	return atomicfile.Write(s.file(tenancies, claim), data, 0o600)
}

// DeleteTenancy removes a claim's tenancy, if it has one. The caller holds its lock.
func (s Store) DeleteTenancy(claim types.UID) error {
	if err := checkUID(claim); err != nil {
		return err
	}
	return atomicfile.Remove(s.file(tenancies, claim))
}
