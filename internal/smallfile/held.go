package smallfile

import (
	"os"
	"syscall"
)

// Held is a file that stays open between readings, which spares each the walk along its path.
// It is not safe for concurrent use.
type Held struct {
	Path string

	file *os.File
}

// Read returns as much of the file as fits into buffer, or nothing if it cannot be read.
func (h *Held) Read(buffer []byte) []byte {
	var stat syscall.Stat_t
	if h.file != nil && (syscall.Fstat(int(h.file.Fd()), &stat) != nil || stat.Nlink == 0) {
		h.Close()
	}
	if h.file == nil {
		fd, err := open(h.Path)
		if err != nil {
			return nil
		}
		h.file = os.NewFile(uintptr(fd), h.Path)
	}
	// At the start of an attribute, sysfs asks its driver again. That of a removed device fails.
	n, err := syscall.Pread(int(h.file.Fd()), buffer, 0)
	if err != nil {
		h.Close()
		return nil
	}
	return buffer[:n]
}

// Close lets go of the file until the next Read.
func (h *Held) Close() {
	if h.file != nil {
		_ = h.file.Close()
		h.file = nil
	}
}
