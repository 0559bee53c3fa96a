// Package smallfile reads the files that the driver polls. For each file, package os tries to join
// the network poller and asks for the size, which triples the system calls.
package smallfile

import (
	"errors"
	"io/fs"
	"slices"
	"syscall"
)

// Read returns the content of a plain file, or of one that the kernel makes in one piece.
// It uses the room that buffer has, and grows it if need be.
func Read(path string, buffer []byte) ([]byte, error) {
	for buffer = slices.Grow(buffer[:0], 2048); ; buffer = make([]byte, 4*cap(buffer)) {
		if data, err := ReadStart(path, buffer[:cap(buffer)]); len(data) < cap(buffer) {
			return data, err
		}
	}
}

// ReadStart returns as much of such a file as fits into buffer.
func ReadStart(path string, buffer []byte) ([]byte, error) {
	fd, err := open(path)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	defer syscall.Close(fd)
	n, err := syscall.Read(fd, buffer)
	for errors.Is(err, syscall.EINTR) {
		n, err = syscall.Read(fd, buffer)
	}
	if err != nil {
		return nil, &fs.PathError{Op: "read", Path: path, Err: err}
	}
	return buffer[:n], nil
}

func open(path string) (int, error) {
	for {
		if fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC, 0); !errors.Is(err, syscall.EINTR) {
			return fd, err
		}
	}
}
