package inventory

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// vpd returns a function's vital product data, or nothing.
func (s *Scanner) vpd(function string) []byte {
	data, known := s.vpds[function]
	if !known {
		var err error
		data, err = os.ReadFile(filepath.Join(function, "vpd"))
		if err == nil {
			s.vpds[function] = data
		}
		s.vpdDenied = s.vpdDenied || errors.Is(err, fs.ErrPermission)
	}
	return data
}

// isNVSwitchManager recognises the ports on HGX B200 boards that look like any other ConnectX-7.
// On some boards only two of the card's four functions carry the mark.
func (s *Scanner) isNVSwitchManager(function string) bool {
	if function == "" {
		return false
	}
	isMarked := func(function string) bool { return bytes.Contains(s.vpd(function), []byte("SMDL=SW_MNG")) }
	for sibling := range 4 {
		if isMarked(function[:len(function)-1] + strconv.Itoa(sibling)) {
			return true
		}
	}
	return isMarked(function)
}

// followDataDirect places an adapter where its card's DMA function is: beside a GPU, under another root.
func (s *Scanner) followDataDirect(a *Adapter) {
	own, isOnTheBus := s.functions[cmp.Or(a.Parent, a.PCIAddress)]
	for _, f := range s.functions {
		if isOnTheBus && f.isDataDirect() && s.cardID(f) != "" && s.cardID(f) == s.cardID(own) {
			a.PCIPath = pathOf(f.dir)
			a.DirectRoot, _ = s.place(f.address, f.dir)
		}
	}
}

// cardID is the field VU, less the suffix in which a card's functions differ, such as MLNXS0D0F1.
func (s *Scanner) cardID(f function) string {
	id, _, _ := strings.Cut(vpdField(s.vpd(f.dir), "VU"), "MLNX")
	return id
}

// vpdField looks in the read-only section. Sections have a tag and a length of two bytes; fields a keyword and one of
// one.
func vpdField(data []byte, keyword string) string {
	const isLarge, readOnly, header = 0x80, 0x90, 3
	for len(data) >= header && data[0]&isLarge != 0 {
		end := min(len(data), header+int(binary.LittleEndian.Uint16(data[1:])))
		for fields := data[header:end]; data[0] == readOnly && len(fields) >= header; {
			next := min(len(fields), header+int(fields[2]))
			if string(fields[:2]) == keyword {
				return strings.TrimSpace(string(fields[header:next]))
			}
			fields = fields[next:]
		}
		data = data[end:]
	}
	return ""
}
