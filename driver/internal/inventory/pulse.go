package inventory

import (
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/fabric-dra/fabric-dra/internal/ibsysfs"
)

// Stamp is a cheap reading that changes with what a grant of device nodes depends on: a device or node
// that comes, goes or is renamed, and a port that comes up. It leaves out the active ports, whose
// failure takes nothing from a grant, because to read a port's state can mean to ask the firmware.
func (s *Scanner) Stamp() string {
	var stamp strings.Builder
	for _, class := range []string{"infiniband", "infiniband_verbs", "infiniband_mad"} {
		writeEntries(&stamp, filepath.Join(s.root, "class", class))
	}
	stamp.WriteString(ibsysfs.Text(s.root, "class/misc/rdma_cm/dev") + "/" + s.namespaceMode() + "/")
	for _, file := range s.inactivePorts {
		stamp.WriteString(file + ibsysfs.Text(file))
	}
	return stamp.String()
}

// Pulse also changes when a port fails, of which the kernel sends no event.
func (s *Scanner) Pulse() string {
	var pulse strings.Builder
	pulse.WriteString(s.Stamp())
	for _, file := range s.activePorts {
		pulse.WriteString(ibsysfs.Text(file) + "/")
	}
	return pulse.String()
}

// writeEntries copies a folder's entries as the kernel gives them, with their inode numbers. By
// those, a device that has gone and come back under the same name shows: sysfs counts them up.
func writeEntries(to *strings.Builder, dir string) {
	defer to.WriteByte('/')
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	for {
		var entries [4096]byte
		n, _ := unix.Getdents(fd, entries[:])
		if n <= 0 {
			return
		}
		to.Write(entries[:n])
	}
}
