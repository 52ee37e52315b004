package client

import (
	"syscall"

	"golang.org/x/sys/windows"
)

// detached keeps a process from its console's signals.
func detached() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP | windows.DETACHED_PROCESS}
}
