package health

// Phase is where a component is in its life.
type Phase string

// The phases.
const (
	Waiting Phase = "waiting"
	Running Phase = "running"
	Failed  Phase = "failed"
	Stopped Phase = "stopped"
)

// Component describes a process that rove supervises.
type Component struct {
	Name     string `json:"name"`
	Phase    Phase  `json:"state"`
	PID      int    `json:"pid,omitempty"`
	Starts   int    `json:"starts"`
	Optional bool   `json:"optional,omitempty"`
}
