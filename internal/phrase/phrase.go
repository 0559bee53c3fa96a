// Package phrase has the words by which the operator and the kubectl plugin know a message of the
// driver's. They can be of other releases than the driver, so these never change.
package phrase

const (
	// Refusal starts an error of the NRI plugin, within the runtime's own.
	Refusal = "fabric-dra: "
	// NextTry ends a refusal that passes by itself.
	NextTry = "the container starts at the kubelet's next try"
	// NeedsNRI is what the hook says of a grant that nobody has completed.
	NeedsNRI = "needs the driver's NRI plugin"
	// Degraded is the reason of a healthy group that has lost a member.
	Degraded = "Degraded"
)
