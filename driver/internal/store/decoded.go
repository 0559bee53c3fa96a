package store

import (
	"crypto/sha256"
	"sync"
)

// decoded has the records that List last found on each shelf, by their files' content. The driver's
// loops list every few seconds, and to decode a record takes several times as long as to read it.
type decoded struct {
	mu      sync.Mutex
	shelves map[Shelf]byContent
}

// byContent is not changed once it is shared.
type byContent map[[sha256.Size]byte]*Record

func (d *decoded) get(shelf Shelf) byContent {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.shelves[shelf]
}

func (d *decoded) set(shelf Shelf, records byContent) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.shelves[shelf] = records
}

func newDecoded() *decoded { return &decoded{shelves: map[Shelf]byContent{}} }
