package inventory

import (
	"hash/maphash"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/fabric-dra/fabric-dra/internal/ibsysfs"
	"github.com/fabric-dra/fabric-dra/internal/smallfile"
)

// DevicesDigest is a cheap reading that changes with what a grant of device nodes depends on: a device or node
// that comes, goes or is renamed, and a port that comes up. It leaves out the active ports, whose
// failure takes nothing from a grant, because to read a port's state can mean to ask the firmware.
func (s *Scanner) DevicesDigest() string {
	folders := []string{"/class/infiniband", "/class/infiniband_verbs", "/class/infiniband_mad"}
	return s.digest(folders, s.inactivePorts) + "/" + ibsysfs.Text(s.root, "class/misc/rdma_cm/dev") + "/" +
		s.namespaceMode()
}

// PortsDigest changes with a port's state, of which the kernel sends no event, and with the adapters and their verbs
// nodes, in case an event is lost. The rest of DevicesDigest changes only with a module, and is left to events and
// scans.
func (s *Scanner) PortsDigest() string {
	return s.digest([]string{"/class/infiniband", "/class/infiniband_verbs"}, s.inactivePorts, s.activePorts)
}

// Close lets go of the files that DevicesDigest and PortsDigest keep open. The scanner can still be used.
func (s *Scanner) Close() {
	for _, port := range slices.Concat(s.activePorts, s.inactivePorts) {
		port.Close()
	}
}

// digest keeps no text, which would be most of an idle driver's garbage.
func (s *Scanner) digest(folders []string, ports ...[]*smallfile.Held) string {
	var hash maphash.Hash
	hash.SetSeed(s.seed)
	for _, class := range folders {
		writeEntries(&hash, s.root+class)
	}
	var state [32]byte
	for _, list := range ports {
		for _, port := range list {
			_, _ = hash.WriteString(port.Path)
			_, _ = hash.Write(port.Read(state[:]))
		}
	}
	return strconv.FormatUint(hash.Sum64(), 16)
}

// writeEntries takes a folder's entries as the kernel gives them, with their inode numbers. By
// those, a device that has gone and come back under the same name shows: sysfs counts them up.
func writeEntries(to *maphash.Hash, dir string) {
	_, _ = to.WriteString(dir)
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
		_, _ = to.Write(entries[:n])
	}
}
