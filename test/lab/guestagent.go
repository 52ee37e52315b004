package lab

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"
)

// guestAgent is a client of qemu's guest agent.
type guestAgent struct {
	socket string

	// mu keeps to one call at a time, since the serial port takes one connection.
	mu    sync.Mutex
	calls int
}

type agentRequest struct {
	ID        int            `json:"id"`
	Command   string         `json:"execute"`
	Arguments agentArguments `json:"arguments"`
}

type agentArguments struct {
	Path    string   `json:"path,omitempty"`
	Args    []string `json:"arg,omitempty"`
	Input   []byte   `json:"input-data,omitempty"`
	Capture bool     `json:"capture-output,omitempty"`
	PID     int      `json:"pid,omitempty"`
}

type agentReply struct {
	ID     int          `json:"id"`
	Result agentProcess `json:"return"`
	Error  struct{ Desc string }
}

type agentProcess struct {
	PID      int
	Exited   bool
	ExitCode int
	Signal   int
	Stdout   []byte `json:"out-data"`
	Stderr   []byte `json:"err-data"`
}

func (a *guestAgent) call(command string, arguments agentArguments, limit time.Duration) (agentProcess, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	conn, err := net.Dial("unix", a.socket)
	if err != nil {
		return agentProcess{}, err
	}
	defer conn.Close()
	a.calls++
	if err := errors.Join(conn.SetDeadline(time.Now().Add(limit)), json.NewEncoder(conn).Encode(agentRequest{a.calls, command, arguments})); err != nil {
		return agentProcess{}, err
	}
	// Replies to calls that timed out may come first.
	for replies := json.NewDecoder(conn); ; {
		var reply agentReply
		switch err := replies.Decode(&reply); {
		case err != nil:
			return agentProcess{}, err
		case reply.ID != a.calls:
		case reply.Error.Desc != "":
			return agentProcess{}, errors.New(reply.Error.Desc)
		default:
			return reply.Result, nil
		}
	}
}

func (a *guestAgent) ping() error {
	_, err := a.call("guest-ping", agentArguments{}, 5*time.Second)
	return err
}

// run runs a command to its end, and returns its standard output.
func (a *guestAgent) run(input string, command []string) (string, error) {
	args := append([]string{"-i", "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root"}, command...)
	started, err := a.call("guest-exec", agentArguments{Path: "env", Args: args, Input: []byte(input), Capture: true}, patience)
	if err != nil {
		return "", err
	}
	var process agentProcess
	_, hung := await(vmPatience, func() error {
		if process, err = a.call("guest-exec-status", agentArguments{PID: started.PID}, patience); err == nil && !process.Exited {
			return errors.New("it hangs")
		}
		return nil
	})
	if process.ExitCode != 0 || process.Signal != 0 {
		err = fmt.Errorf("status %d, signal %d: %s", process.ExitCode, process.Signal, bytes.TrimSpace(process.Stderr))
	}
	return string(process.Stdout), errors.Join(hung, err)
}
