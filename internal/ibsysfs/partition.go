package ibsysfs

import "strconv"

// Two limited members of a partition cannot reach each other.
const fullMember = 0x8000

// PartitionIndex returns where a port's table makes it a full member of a partition, or with 0 of any.
// It reads no further than that, since each entry can cost a call to the firmware.
func (d Device) PartitionIndex(port int, partition uint16) (index int, found bool) {
	for ; ; index++ {
		key, err := strconv.ParseUint(Text(d.Path("ports", strconv.Itoa(port), "pkeys", strconv.Itoa(index))), 0, 16)
		if err != nil {
			return 0, false
		}
		if key > fullMember && (partition == 0 || uint16(key-fullMember) == partition) {
			return index, true
		}
	}
}
