// Package fakedev is how the driver marks a fake device, and how a container recognises one.
package fakedev

// Major numbers every fake device node. mknod takes majors up to 4095, but the kernel registers no
// driver above 511: the device cgroup judges such a node like any other, and then it opens nothing.
const Major = 4000

// EnvPrefix starts a variable for each fake adapter that a container is granted. Its value is the
// name of the adapter's verbs node, which the container's sysfs cannot tell, or NoNode.
const EnvPrefix = "FABRIC_FAKE_"

// NoNode stands for the node of an adapter that is offered for scheduling only.
const NoNode = "none"
