package report

import "rove/internal/mesh/wire"

// ReadLog returns a piece of a component's log. The node remembers nothing of its reader, so following a log outlasts a
// move or a restart.
const ReadLog wire.Method[LogRequest, LogPiece] = "read-log"

// LogRequest says which piece.
type LogRequest struct {
	Component string `json:"component"`
	// From is where the last piece ended. If it is zero, the piece begins Tail lines before the end.
	From LogPosition `json:"from,omitzero"`
	Tail int         `json:"tail,omitempty"`
	// Wait has the node wait a few seconds for a line, if there is none.
	Wait bool `json:"wait,omitempty"`
}

// LogPosition is a place in a log, also once that was rotated.
type LogPosition struct {
	Inode  uint64 `json:"inode"`
	Offset int64  `json:"offset"`
}

// LogPiece is whole lines of a log.
type LogPiece struct {
	Lines []string    `json:"lines"`
	Next  LogPosition `json:"next"`
	// More means that the log goes on already.
	More bool `json:"more,omitempty"`
}
