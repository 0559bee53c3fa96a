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

const (
	// FakeGPUDriver publishes the positions of a profile's GPUs, and grants nothing.
	FakeGPUDriver = "fake-gpu." + DriverName
	// AttributeSchedulingOnly is present, and true, on fake devices whose claims get no device node.
	AttributeSchedulingOnly = "schedulingOnly"
)
