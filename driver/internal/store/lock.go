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

// Each name is one byte of one file, so there are no lock files to clean up. Releases overlap in
// an upgrade, so the offsets must never change.
const (
	// Adapters have the second range of this length, and all else the first.
	rangeBits   = 61
	rangeLength = 1 << rangeBits
)

func byteOf(kind, name string) unix.Flock_t {
	hash := fnv.New64a()
	hash.Write([]byte(kind + "/" + name))
	return unix.Flock_t{Type: unix.F_WRLCK, Start: int64(hash.Sum64() >> (64 - rangeBits)), Len: 1}
}

// LockClaim keeps other goroutines and processes from a claim's record and spec.
func (s Store) LockClaim(ctx context.Context, uid types.UID) (unlock func(), err error) {
	return s.lockName(ctx, "claim", string(uid))
}

// LockAdapters takes a lock for each adapter: alone where the map says true, else together
// with other sharers. The caller may hold a claim's lock, but must not take one afterwards.
func (s Store) LockAdapters(ctx context.Context, exclusive map[string]bool) (unlock func(), err error) {
	// The kernel goes through all of a file's locks for each new one, so a claim that only shares takes one for all
	// adapters.
	if !slices.Contains(slices.Collect(maps.Values(exclusive)), true) {
		return s.lock(ctx, "the adapters", unix.Flock_t{Type: unix.F_RDLCK, Start: rangeLength, Len: rangeLength})
	}
	var regions []unix.Flock_t
	for _, name := range slices.Sorted(maps.Keys(exclusive)) {
		region := byteOf("adapter", name)
		region.Start += rangeLength
		if !exclusive[name] {
			region.Type = unix.F_RDLCK
		}
		regions = append(regions, region)
	}
	return s.lock(ctx, "the adapters", regions...)
}

// LockFile keeps others from writing a file that belongs to no claim.
func (s Store) LockFile(ctx context.Context, name string) (unlock func(), err error) {
	return s.lockName(ctx, "file", name)
}

func (s Store) lockName(ctx context.Context, kind, name string) (func(), error) {
	return s.lock(ctx, kind+" "+name, byteOf(kind, name))
}

// lock takes locks that belong to the open file, not to the process: they also hold between
// goroutines, and the kernel frees them on a crash.
func (s Store) lock(ctx context.Context, what string, regions ...unix.Flock_t) (func(), error) {
	// O_NONBLOCK only spares package os the calls that would set and clear it.
	file, err := os.OpenFile(filepath.Join(s.dir, "lock"), os.O_RDWR|os.O_CREATE|unix.O_NONBLOCK, 0o600)
	if err != nil {
		return nil, err
	}
	unlock := func() { _ = file.Close() }
	for _, region := range regions {
		if err := acquire(ctx, file, region); err != nil {
			unlock()
			return nil, fmt.Errorf("lock %s: %w", what, err)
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
