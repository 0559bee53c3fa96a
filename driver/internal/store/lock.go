package store

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/types"
)

// LockClaim keeps other goroutines and processes from a claim's record and spec.
func (s Store) LockClaim(ctx context.Context, uid types.UID) (unlock func(), err error) {
	return s.lock(ctx, "claim", map[string]bool{string(uid): true})
}

// LockAdapters takes a lock for each adapter: alone where the map says true, else together
// with other sharers. The caller may hold a claim's lock, but must not take one afterwards.
func (s Store) LockAdapters(ctx context.Context, exclusive map[string]bool) (unlock func(), err error) {
	return s.lock(ctx, "adapter", exclusive)
}

// LockFile keeps others from writing a file that belongs to no claim.
func (s Store) LockFile(ctx context.Context, name string) (unlock func(), err error) {
	return s.lock(ctx, "file", map[string]bool{name: true})
}

// lock takes one byte of one file for each name, so there are no lock files to clean up. These
// locks belong to the open file, not to the process: they also hold between goroutines, and the
// kernel frees them on a crash. Releases overlap in an upgrade, so the offsets must never change.
func (s Store) lock(ctx context.Context, kind string, exclusive map[string]bool) (func(), error) {
	file, err := os.OpenFile(filepath.Join(s.dir, "lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	unlock := func() { _ = file.Close() }
	for _, name := range slices.Sorted(maps.Keys(exclusive)) {
		hash := fnv.New64a()
		hash.Write([]byte(kind + "/" + name))
		region := unix.Flock_t{Type: unix.F_RDLCK, Start: int64(hash.Sum64() >> 2), Len: 1}
		if exclusive[name] {
			region.Type = unix.F_WRLCK
		}
		if err := acquire(ctx, file, region); err != nil {
			unlock()
			return nil, fmt.Errorf("lock %s %s: %w", kind, name, err)
		}
	}
	return unlock, nil
}

// acquire polls, because a blocked fcntl cannot be cancelled.
func acquire(ctx context.Context, file *os.File, region unix.Flock_t) error {
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		err := unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &region)
		if !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EACCES) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}
