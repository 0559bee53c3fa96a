// Package atomicfile replaces files so that a reader, or a crash, sees the old or the new content.
//
// A file's temporary twin has a fixed name, so a crash leaves at most one, which the next Write
// or Remove clears. In return, callers must not write one path concurrently, but by WriteUnlocked.
package atomicfile

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

const (
	temporarySuffix = ".tmp"
	// O_NONBLOCK only spares package os the calls that would set and clear it.
	createFlags = os.O_WRONLY | os.O_CREATE | syscall.O_NONBLOCK
)

// Write makes path hold data durably. It leaves a file alone that is already right.
func Write(path string, data []byte, mode fs.FileMode) error {
	return write(path, data, mode, true)
}

// WriteDerived is Write for a file that is made again after a reboot. It does not wait for the
// disk, so a power cut can leave the file empty.
func WriteDerived(path string, data []byte, mode fs.FileMode) error {
	return write(path, data, mode, false)
}

func write(path string, data []byte, mode fs.FileMode, durable bool) error {
	if holds(path, data, mode) {
		return nil
	}
	defer lockDir(filepath.Dir(path), syscall.LOCK_SH)()
	file, err := os.OpenFile(path+temporarySuffix, createFlags|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	return replace(path, file, data, mode, durable)
}

// WriteUnlocked is WriteDerived for writers that share no lock. A crash can leave a small hidden file, for Sweep.
func WriteUnlocked(path string, data []byte, mode fs.FileMode) error {
	defer lockDir(filepath.Dir(path), syscall.LOCK_SH)()
	file, err := os.OpenFile(filepath.Join(filepath.Dir(path), "."+rand.Text()+temporarySuffix),
		createFlags|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	return replace(path, file, data, mode, false)
}

// replace fills a temporary file, closes it, and gives it its name.
func replace(path string, file *os.File, data []byte, mode fs.FileMode, durable bool) error {
	step(path)
	_, err := file.Write(data)
	err = errors.Join(err, file.Chmod(mode))
	if err == nil && durable {
		err = file.Sync()
	}
	err = errors.Join(err, file.Close())
	if err == nil {
		step(path)
		err = os.Rename(file.Name(), path)
		step(path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
	}
	if err != nil || !durable {
		return err
	}
	return syncDir(filepath.Dir(path))
}

// Remove deletes path durably, if it exists.
func Remove(path string) error {
	removed := false
	for _, name := range []string{path + temporarySuffix, path} {
		// On a read-only file system, even removing a missing file fails.
		if _, err := os.Lstat(name); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		step(path)
		if err := os.Remove(name); err != nil {
			return err
		}
		step(path)
		removed = true
	}
	if !removed {
		return nil
	}
	return syncDir(filepath.Dir(path))
}

func holds(path string, data []byte, mode fs.FileMode) bool {
	info, err := os.Stat(path)
	if err != nil || info.Mode() != mode || info.Size() != int64(len(data)) {
		return false
	}
	present, err := os.ReadFile(path)
	return err == nil && bytes.Equal(present, data)
}

func syncDir(path string) error {
	dir, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
