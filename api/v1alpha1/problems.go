package v1alpha1

// Problem is why a node offers less than its hardware could. The driver's metric adapter_problem has it as a label.
type Problem string

// The problems.
const (
	ProblemNoDriver        Problem = "NoDriver"
	ProblemNoRDMADevice    Problem = "NoRDMADevice"
	ProblemNoVerbsNode     Problem = "NoVerbsNode"
	ProblemNoGIDTable      Problem = "NoGIDTable"
	ProblemNoGID           Problem = "NoGID"
	ProblemNoSubnetManager Problem = "NoSubnetManager"
)

// Explain returns what is wrong with an adapter that has the problem, and what to do.
func (p Problem) Explain() (cause, fix string) {
	switch p {
	case ProblemNoDriver:
		return "the card is on the PCI bus, and no kernel driver has taken it",
			"install and load its driver; if that is loaded, `dmesg` says why it refused the card"
	case ProblemNoRDMADevice:
		return "the card has a kernel driver, and no RDMA device", "load that driver's RDMA module, " +
			"and check that RDMA is enabled in the card's firmware and in `devlink dev param`"
	case ProblemNoVerbsNode:
		return "it has no verbs node", "load the ib_uverbs module"
	case ProblemNoGIDTable:
		return "its port has no GID table, as with RoCE off or in switchdev mode",
			"set `enable_roce` with `devlink dev param`, or give the function a virtual function or subfunction"
	case ProblemNoGID:
		return "its port is active, and has no usable GID",
			"bring its netdev up in the host's network namespace, and give it an IP address"
	case ProblemNoSubnetManager:
		return "its link is up, and no subnet manager has made the port active",
			"start one, such as opensm or the switch's own, and check that it admits this port"
	}
	return "it has the problem " + string(p), "see the driver's log"
}

// Advice is Explain in one line.
func (p Problem) Advice() string {
	cause, fix := p.Explain()
	return cause + "; " + fix
}
