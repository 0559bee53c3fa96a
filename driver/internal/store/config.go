package store

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"

	"github.com/fabric-dra/fabric-dra/internal/atomicfile"
)

const acceptedFile = "accepted-config.sha256"

func digestOf(config []byte) []byte { return fmt.Appendf(nil, "%x\n", sha256.Sum256(config)) }

// HasAccepted tells whether a config is the last that a driver has run with here.
func (s Store) HasAccepted(config []byte) bool {
	stored, _ := os.ReadFile(filepath.Join(s.dir, acceptedFile))
	return bytes.Equal(stored, digestOf(config))
}

// Accept remembers a config.
func (s Store) Accept(config []byte) error {
	return atomicfile.Write(filepath.Join(s.dir, acceptedFile), digestOf(config), 0o600)
}
