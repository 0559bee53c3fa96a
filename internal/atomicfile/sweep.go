package atomicfile

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"
)

var unlockedTwin = regexp.MustCompile(`^\.[A-Z2-7]{26}\.tmp$`)

// Sweep removes what crashes have left in dir: the twins of WriteUnlocked, and those of the files whose names start
// with prefix.
func Sweep(dir, prefix string) {
	// Writers share this lock, so no twin is in use.
	defer lockDir(dir, syscall.LOCK_EX)()
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		name := entry.Name()
		if unlockedTwin.MatchString(name) ||
			strings.HasPrefix(name, prefix) && strings.HasSuffix(name, temporarySuffix) {
			_ = os.Remove(filepath.Join(dir, name))
		}
	}
}

// lockDir goes on without the lock after a second, since anybody who can read a folder can hold it. At worst a write
// then fails.
func lockDir(dir string, how int) (unlock func()) {
	fd, err := syscall.Open(dir, syscall.O_RDONLY|syscall.O_DIRECTORY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return func() {}
	}
	for try := 0; try < 200 && errors.Is(syscall.Flock(fd, how|syscall.LOCK_NB), syscall.EWOULDBLOCK); try++ {
		time.Sleep(5 * time.Millisecond)
	}
	return func() { _ = syscall.Close(fd) }
}
