// Package smallfile reads the files that the driver polls. For each file, package os tries to join
// the network poller and asks for the size, which triples the system calls.
package smallfile

import (
	"errors"
	"io/fs"
	"slices"
	"syscall"
)

// Read returns a file's content. It uses the room that buffer has, and grows it if need be.
func Read(path string, buffer []byte) ([]byte, error) {
	fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	for errors.Is(err, syscall.EINTR) {
		fd, err = syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	}
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	defer syscall.Close(fd)
	for data := buffer[:0]; ; {
		data = slices.Grow(data, 512)
		switch n, err := syscall.Read(fd, data[len(data):cap(data)]); {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			return nil, &fs.PathError{Op: "read", Path: path, Err: err}
		case n == 0:
			return data, nil
		default:
			data = data[:len(data)+n]
		}
	}
}
