package store

import (
	"crypto/sha256"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fabric-dra/fabric-dra/internal/smallfile"
)

// Claims lists the claims that have a record in a folder, readable or not.
func (s Store) Claims(folder Folder) ([]types.UID, error) {
	entries, err := os.ReadDir(s.folder(folder))
	var uids []types.UID
	for _, entry := range entries {
		if uid, isRecord := strings.CutSuffix(entry.Name(), ".json"); isRecord && isFileSafe(uid) {
			uids = append(uids, types.UID(uid))
		}
	}
	return uids, err
}

// Records returns the readable records, and an error for the others.
func (s Store) Records() ([]Record, error) {
	exclusive, exclusiveErr := s.List(Exclusive)
	shared, sharedErr := s.List(Shared)
	return append(exclusive, shared...), errors.Join(exclusiveErr, sharedErr)
}

// List returns the readable records of a folder, and an error for the others. Callers share
// what the records point to, and must not change it.
func (s Store) List(folder Folder) ([]Record, error) {
	uids, err := s.Claims(folder)
	earlier := s.listed.get(folder)
	now := make(listing, len(uids))
	defer s.listed.set(folder, now)
	records := slices.Grow([]Record(nil), len(uids))
	for _, uid := range uids {
		if found, readErr := s.refresh(folder, uid, earlier[uid]); readErr == nil {
			records = append(records, found.record)
			now[uid] = found
		} else if !errors.Is(readErr, fs.ErrNotExist) {
			err = errors.Join(err, readErr)
		}
	}
	return records, err
}

// listed is a record as List last found it. The driver's loops list every few seconds, so a file
// is read only if it may have changed, and decoded only if it has.
type listed struct {
	path    string
	record  Record
	content [sha256.Size]byte
	version smallfile.Version
}

func (s Store) refresh(folder Folder, uid types.UID, earlier *listed) (*listed, error) {
	var found listed
	if earlier != nil {
		found = *earlier
	} else {
		found.path = s.file(folder, uid)
	}
	found.version = smallfile.VersionOf(found.path, s.now())
	if earlier != nil && found.version.Matches(earlier.version) {
		return earlier, nil
	}
	return found.read(uid)
}

func (l listed) read(uid types.UID) (*listed, error) {
	var buffer [2048]byte
	data, err := smallfile.Read(l.path, buffer[:])
	if err != nil {
		return nil, err
	}
	if content := sha256.Sum256(data); content != l.content {
		record, err := decode(l.path, uid, slices.Clone(data))
		if err != nil {
			return nil, err
		}
		l.record, l.content = *record, content
	}
	return &l, nil
}

// listing is not changed once it is shared.
type listing map[types.UID]*listed

// listings has the last one of each folder.
type listings struct{ folders sync.Map }

func (l *listings) get(folder Folder) listing {
	last, _ := l.folders.Load(folder)
	records, _ := last.(listing)
	return records
}

func (l *listings) set(folder Folder, records listing) { l.folders.Store(folder, records) }
