// Package version says which build this is.
package version

// Rove is set by the linker.
var Rove = "devel"

// Kubernetes is the version of the Kubernetes inside. It is set by the linker.
var Kubernetes = "unknown"
