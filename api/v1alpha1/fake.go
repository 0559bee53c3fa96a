package v1alpha1

// What steers fake mode on a Node. A driver that is not in fake mode ignores them.
const (
	// LabelFakeProfile names the node's profile, or is FakeProfileNone.
	LabelFakeProfile = DriverName + "/fake-profile"
	// FakeProfileNone keeps a node on its real hardware.
	FakeProfileNone = "none"
	// AnnotationFakeDown lists the adapters or ports that are down, as in "mlx5_0,mlx5_3:1".
	AnnotationFakeDown = DriverName + "/fake-down"
	// AnnotationFakeRemoved lists the adapters that are unplugged.
	AnnotationFakeRemoved = DriverName + "/fake-removed"
)

// How the driver marks a fake device, and how a container recognises one.
const (
	// FakeMajor numbers every fake device node. mknod takes majors up to 4095, but the kernel registers no
	// driver above 511: the device cgroup judges such a node like any other, and then it opens nothing.
	FakeMajor = 4000
	// FakeEnvPrefix starts a variable for each fake adapter that a container is granted. Its value is the
	// name of the adapter's verbs node, which the container's sysfs cannot tell, or FakeNoNode.
	FakeEnvPrefix = "FABRIC_FAKE_"
	// FakeNoNode stands for the node of an adapter that is offered for scheduling only.
	FakeNoNode = "none"
)

const (
	// FakeGPUDriver publishes the positions of a profile's GPUs, and grants nothing.
	FakeGPUDriver = "fake-gpu." + DriverName
	// AttributeSchedulingOnly is present, and true, on fake devices whose claims get no device file.
	AttributeSchedulingOnly = "schedulingOnly"
)
