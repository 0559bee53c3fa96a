package main

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// replaceDir replaces dir with what fill writes into out. If fill fails, dir stays as it was.
func replaceDir(dir string, fill func(out, scratch string) error) error {
	// Beside dir, since a rename cannot leave its file system.
	scratch, err := os.MkdirTemp(filepath.Dir(dir), "."+filepath.Base(dir)+"-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	out := filepath.Join(scratch, "out")
	if err := os.Mkdir(out, 0o755); err != nil {
		return err
	}
	if err := fill(out, scratch); err != nil {
		return err
	}
	if err := os.Rename(dir, filepath.Join(scratch, "previous")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.Rename(out, dir)
}

// writeChecksums lists the files of dir in the format of sha256sum.
func writeChecksums(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	var list []byte
	for _, entry := range entries {
		sum, err := checksum(filepath.Join(dir, entry.Name()))
		if err != nil {
			return err
		}
		list = fmt.Appendf(list, "%s  %s\n", sum, entry.Name())
	}
	return os.WriteFile(filepath.Join(dir, "SHA256SUMS"), list, 0o644)
}

func checksum(path string) (string, error) {
	hash := sha256.New()
	err := copyFile(hash, path)
	return hex.EncodeToString(hash.Sum(nil)), err
}

func copyFile(w io.Writer, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(w, file)
	return err
}
