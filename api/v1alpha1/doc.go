// Package v1alpha1 holds the names and documents that fabric-dra shares with its users:
// device attributes, the two configuration kinds, the probe's report and the operator's kinds.
//
// +groupName=fabric-dra.io
package v1alpha1
