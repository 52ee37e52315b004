//go:build !linux

package wire

import "syscall"

// Only the client runs here, and it leaves the size of segments to the system.
func limitSegments(_, _ string, _ syscall.RawConn) error { return nil }
