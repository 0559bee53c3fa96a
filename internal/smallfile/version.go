package smallfile

import (
	"syscall"
	"time"
)

// Version changes with every write to a file. The zero value is that of no file, and says nothing.
type Version struct {
	inode   uint64
	size    int64
	changed syscall.Timespec
}

// timeGrain is coarser than any file system's times.
const timeGrain = 2 * time.Second

// VersionOf returns zero for a file that is so new that a further write could leave its times the same.
func VersionOf(path string, now time.Time) Version {
	var stat syscall.Stat_t
	if syscall.Stat(path, &stat) != nil || now.Sub(time.Unix(stat.Ctim.Unix())) <= timeGrain {
		return Version{}
	}
	return Version{stat.Ino, stat.Size, stat.Ctim}
}

// Matches is true only if the file is sure to be unchanged.
func (v Version) Matches(earlier Version) bool { return v != Version{} && v == earlier }
