// Package store keeps what the driver must remember, in a folder that two driver processes may share.
// Every call looks at the files: the other process may have changed them.
package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fabric-dra/fabric-dra/driver/internal/grant"
	"github.com/fabric-dra/fabric-dra/internal/atomicfile"
	"github.com/fabric-dra/fabric-dra/internal/smallfile"
)

// format is the version of the stored files. Every later release must read this one.
const format = 1

// ErrDamaged marks a record that no release could have written.
var ErrDamaged = errors.New("damaged")

// Record is the grant of one prepared claim, or of some Units, which have no namespace or name.
type Record struct {
	UID             types.UID
	Namespace, Name string

	grant.Grant

	Units Units
}

// Folder is a subfolder of records. Those that hold an adapter exclusively are kept apart, so
// that preparing a shared claim reads only these few, however many claims there are.
type Folder string

// The folders.
const (
	Shared    Folder = "shared"
	Exclusive Folder = "exclusive"

	tenancies Folder = "tenancies"
	damaged   Folder = "damaged"
)

// Store is the folder.
type Store struct {
	dir    string
	listed *listings
	now    func() time.Time
}

func at(dir string) Store { return Store{dir, new(listings), time.Now} }

// Open makes the folder if need be.
func Open(dir string) (Store, error) {
	s := at(dir)
	return s, errors.Join(os.MkdirAll(s.folder(Shared), 0o700), os.MkdirAll(s.folder(Exclusive), 0o700),
		os.MkdirAll(s.folder(tenancies), 0o700), os.MkdirAll(s.folder(damaged), 0o700))
}

// Sweep removes the temporary files that a killed driver has left.
func (s Store) Sweep() {
	for _, dir := range []string{s.dir, s.folder(Shared), s.folder(Exclusive), s.folder(tenancies), s.folder(damaged)} {
		atomicfile.Sweep(dir, "")
	}
}

func (s Store) folder(folder Folder) string { return filepath.Join(s.dir, "claims", string(folder)) }

func (s Store) file(folder Folder, uid types.UID) string {
	return filepath.Join(s.folder(folder), string(uid)+".json")
}

// isFileSafe runs for each record every few seconds, where a regular expression would be most of the work.
func isFileSafe(uid string) bool {
	isOther := func(r rune) bool {
		return r != '-' && (r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r))
	}
	return uid != "" && len(uid) <= 128 && strings.Trim(uid, "-") == uid && !strings.ContainsFunc(uid, isOther)
}

func checkUID(uid types.UID) error {
	if !isFileSafe(string(uid)) {
		return fmt.Errorf("%.60q is not a claim UID", uid)
	}
	return nil
}

// Get returns a claim's record, or nil if it has none.
func (s Store) Get(uid types.UID) (*Record, error) {
	if err := checkUID(uid); err != nil {
		return nil, err
	}
	for _, folder := range []Folder{Shared, Exclusive} {
		if record, err := s.read(folder, uid); !errors.Is(err, fs.ErrNotExist) {
			return record, err
		}
	}
	return nil, nil
}

func (s Store) read(folder Folder, uid types.UID) (*Record, error) {
	path := s.file(folder, uid)
	data, err := smallfile.Read(path, nil)
	if err != nil {
		return nil, err
	}
	return decode(path, uid, data)
}

func decode(path string, uid types.UID, data []byte) (*Record, error) {
	if err := checkFormat(path, data); err != nil {
		return nil, err
	}
	var record recordV1
	if err := json.Unmarshal(data, &record); err != nil {
		return nil, fmt.Errorf("record %s is %w: %w", path, ErrDamaged, err)
	}
	if record.Format != format || record.UID != uid || len(record.Requests) == 0 {
		return nil, fmt.Errorf("record %s is %w: it lacks its format, UID or requests", path, ErrDamaged)
	}
	return new(record.open()), nil
}

func checkFormat(path string, data []byte) error {
	var header struct {
		Format int `json:"format"`
	}
	if json.Unmarshal(data, &header) == nil && header.Format > format {
		return fmt.Errorf("record %s has format %d, and this driver reads up to %d; run the newer driver again", path,
			header.Format, format)
	}
	return nil
}

// Put stores a record, in place of any earlier one. The caller holds the claim's lock.
func (s Store) Put(record Record) error {
	if err := checkUID(record.UID); err != nil {
		return err
	}
	data, err := json.Marshal(storeRecord(record))
	if err != nil {
		return err
	}
	folder, other := Shared, Exclusive
	if record.Exclusive() {
		folder, other = other, folder
	}
	// After a power cut the kubelet prepares each claim again, and an empty record is dropped. It does
	// not ask again for units, and what a claim has to itself must be known before any other is prepared.
	write := atomicfile.Write
	if folder == Shared && !record.OnePod() && record.Units.Resource == "" {
		write = atomicfile.WriteDerived
	}
	if err := write(s.file(folder, record.UID), data, 0o600); err != nil {
		return fmt.Errorf("write record: %w", err)
	}
	return atomicfile.Remove(s.file(other, record.UID))
}

// IsUnwritten tells whether a shared record is empty, as a power cut can leave it.
func (s Store) IsUnwritten(uid types.UID) bool {
	info, err := os.Stat(s.file(Shared, uid))
	return err == nil && info.Size() == 0
}

// SetAside keeps a copy of a damaged record until the claim is deleted. The caller holds the claim's lock.
func (s Store) SetAside(uid types.UID) error {
	data, err := os.ReadFile(s.file(Shared, uid))
	if errors.Is(err, fs.ErrNotExist) {
		data, err = os.ReadFile(s.file(Exclusive, uid))
	}
	if err != nil {
		return err
	}
	return atomicfile.Write(s.file(damaged, uid), data, 0o600)
}

// Delete removes a claim's record, if it has one. The caller holds the claim's lock.
func (s Store) Delete(uid types.UID) error {
	if err := checkUID(uid); err != nil {
		return err
	}
	return errors.Join(atomicfile.Remove(s.file(damaged, uid)), atomicfile.Remove(s.file(Shared, uid)),
		atomicfile.Remove(s.file(Exclusive, uid)))
}
