package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fabric-dra/fabric-dra/api/v1alpha1"
	"github.com/fabric-dra/fabric-dra/driver/internal/grant"
)

func open(t *testing.T) Store {
	t.Helper()
	s, err := Open(t.TempDir())
	require.NoError(t, err)
	return s
}

// The files in testdata/format1 never change: every release must open them whole.
func TestFormat1OpensWhole(t *testing.T) {
	const dir = "testdata/format1"
	old := at(dir)
	fresh := open(t)
	for _, folder := range []Folder{Shared, Exclusive} {
		records, err := old.List(folder)
		require.NoError(t, err)
		for _, record := range records {
			require.NoError(t, fresh.Put(record))
			tenancy, err := old.Tenancy(record.UID)
			require.NoError(t, err)
			if tenancy != nil {
				require.NoError(t, fresh.PutTenancy(record.UID, *tenancy))
			}
		}
	}
	require.NoError(t, fresh.PutHistory(t.Context(), "boot-1", old.History("boot-1")))

	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		want, _ := os.ReadFile(filepath.Join(dir, name))
		got, err := os.ReadFile(filepath.Join(fresh.dir, name))
		assert.JSONEq(t, string(want), string(got), name)
		return err
	}))
	assert.Empty(t, old.History("boot-2"), "a history holds for one boot")
}

func TestARecordKeepsItsTrafficAndItsMinimum(t *testing.T) {
	s := open(t)
	want := Record{UID: "a", Grant: grant.Grant{Requests: []grant.Request{{
		Name:    "fabric",
		Devices: []grant.Device{{Name: "node-roce", Adapters: []string{"a", "b"}, MinActive: 1}},
		// A zero is a setting too.
		Traffic: v1alpha1.Traffic{TrafficClass: new(106), ServiceLevel: new(0), PartitionKey: "0x8001"},
	}}}}
	require.NoError(t, s.Put(want))
	got, err := s.Get("a")
	require.NoError(t, err)
	assert.Equal(t, want, *got)
}

func TestUnreadableRecords(t *testing.T) {
	s := open(t)
	for content, damaged := range map[string]bool{``: true, `{"format":1,"uid":"a","requ`: true, `{}`: true, `{"format":2,"requests":7}`: false} {
		require.NoError(t, os.WriteFile(s.file(Shared, "a"), []byte(content), 0o600))
		_, err := s.Get("a")
		require.ErrorContains(t, err, s.file(Shared, "a"))
		assert.Equal(t, damaged, errors.Is(err, ErrDamaged), content)
	}
	_, err := s.Get("../history")
	require.ErrorContains(t, err, "not a claim UID")
	require.ErrorContains(t, s.Delete("../../history"), "not a claim UID")
}

func TestAListSeesWhatOthersHaveDone(t *testing.T) {
	s := open(t)
	write := func(uid types.UID, content string) {
		require.NoError(t, os.WriteFile(s.file(Shared, uid), []byte(content), 0o600))
	}
	const record = `{"format":1,"uid":"a","name":"%s","requests":[{}]}`
	for _, name := range []string{"old", "old", "new"} {
		write("a", fmt.Sprintf(record, name))
		records, err := s.List(Shared)
		require.NoError(t, err)
		require.Len(t, records, 1)
		assert.Equal(t, name, records[0].Name)
	}
	write("a", "{")
	write("b", fmt.Sprintf(record, "new"))
	records, err := s.List(Shared)
	assert.Empty(t, records, "one is damaged, and the other is not its claim's")
	assert.ErrorIs(t, err, ErrDamaged)
}

func TestAListSeesAnOldRecordChange(t *testing.T) {
	s := open(t)
	s.now = func() time.Time { return time.Now().Add(time.Hour) }
	path := s.file(Shared, "a")
	require.NoError(t, os.WriteFile(path, []byte(`{"format":1,"uid":"a","requests":[{}]}`), 0o600))
	for range 2 {
		records, err := s.List(Shared)
		require.NoError(t, err)
		require.Len(t, records, 1)
	}
	require.NotZero(t, s.listed.get(Shared)["a"].version)
	require.NoError(t, os.Truncate(path, 9))
	records, err := s.List(Shared)
	assert.Empty(t, records)
	assert.ErrorIs(t, err, ErrDamaged)
}

func TestWhichUIDsCanNameAFile(t *testing.T) {
	for uid, want := range map[string]bool{
		"c0ffee00-1111-4222-8333-444455556666": true, "A": true, strings.Repeat("a", 128): true,
		strings.Repeat("a", 129): false, "": false, "-a": false, "a-": false, "a.b": false, "a/b": false, "é": false, "a\n": false,
	} {
		assert.Equal(t, want, isFileSafe(uid), uid)
	}
}

func TestLocks(t *testing.T) {
	s := open(t)
	free := func(adapters map[string]bool) bool {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		unlock, err := s.LockAdapters(ctx, adapters)
		if err == nil {
			unlock()
		}
		return err == nil
	}
	unlock, err := s.LockAdapters(t.Context(), map[string]bool{"shared": false, "sole": true})
	require.NoError(t, err)
	assert.False(t, free(map[string]bool{"other": true, "shared": true}))
	assert.False(t, free(map[string]bool{"sole": false}))
	assert.True(t, free(map[string]bool{"other": true, "shared": false}))
	unlock()
	assert.True(t, free(map[string]bool{"shared": true, "sole": true}))

	unlock, err = s.LockAdapters(t.Context(), map[string]bool{"shared": false})
	require.NoError(t, err)
	assert.False(t, free(map[string]bool{"shared": true}))
	assert.True(t, free(map[string]bool{"shared": false}))
	unlock()
}

// Two releases that overlap in an upgrade exclude each other only if they lock the same bytes.
func TestTheLocksOffsetsNeverChange(t *testing.T) {
	assert.Equal(t, int64(797827701700971230), byteOf("claim", "a").Start)
	assert.Equal(t, int64(2759294470347635844), rangeLength+byteOf("adapter", "a").Start)
}

func FuzzStoredFiles(f *testing.F) {
	const uid = "c0ffee00-1111-4222-8333-444455556666"
	for _, folder := range []Folder{Exclusive, tenancies} {
		seed, _ := os.ReadFile(Store{dir: "testdata/format1"}.file(folder, uid))
		f.Add(seed)
		f.Add(seed[:100])
	}
	f.Add([]byte(`{"format":1,"uid":"` + uid + `","requests":[{}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		s := open(t)
		require.NoError(t, errors.Join(os.WriteFile(s.file(Shared, uid), data, 0o600), os.WriteFile(s.file(tenancies, uid), data, 0o600)))
		if tenancy, err := s.Tenancy(uid); err == nil {
			require.True(t, tenancy.Sandbox != nil || len(tenancy.Links)+len(tenancy.MovedDevices) == 0)
		}
		if record, err := s.Get(uid); err == nil {
			require.NoError(t, s.Put(*record), "what opens can be stored again")
		}
	})
}
