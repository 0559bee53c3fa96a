package main

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// bindMemory binds a page to the first NUMA node.
func bindMemory() error {
	const mpolBind = 2
	page, err := unix.Mmap(-1, 0, os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return err
	}
	nodes := uint64(1)
	_, _, errno := unix.Syscall6(unix.SYS_MBIND, uintptr(unsafe.Pointer(&page[0])), uintptr(len(page)), mpolBind,
		uintptr(unsafe.Pointer(&nodes)), 64, 0)
	if errno != 0 {
		return errno
	}
	return nil
}
