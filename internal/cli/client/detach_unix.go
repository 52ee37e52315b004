//go:build unix

package client

import "syscall"

// detached keeps a process from its terminal's signals.
func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }
