package store

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/fabric-dra/fabric-dra/driver/internal/inventory"
	"github.com/fabric-dra/fabric-dra/internal/atomicfile"
)

const historyFile = "history.json"

// History returns the adapters that have been cabled in a boot. Without a readable
// history of that boot, the driver starts from what it sees.
func (s Store) History(bootID string) []inventory.Adapter {
	var h historyV1
	data, err := os.ReadFile(filepath.Join(s.dir, historyFile))
	if err != nil || json.Unmarshal(data, &h) != nil || h.Format != format || h.BootID != bootID {
		return nil
	}
	return convert(h.Adapters, adapterV1.open)
}

// PutHistory replaces the history.
func (s Store) PutHistory(ctx context.Context, bootID string, adapters []inventory.Adapter) error {
	data, err := json.Marshal(historyV1{format, bootID, convert(adapters, storeAdapter)})
	if err != nil {
		return err
	}
	unlock, err := s.LockFile(ctx, historyFile)
	if err != nil {
		return err
	}
	defer unlock()
	return atomicfile.Write(filepath.Join(s.dir, historyFile), data, 0o600)
}
