package main

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"io"
	"sync"

	"rove/internal/cluster/identity"
	"rove/internal/mesh"
	"rove/internal/mesh/addrbook"
)

// stamp says which node info one is.
type stamp struct {
	id     identity.ID
	serial uint64
}

// reader knows node infos by their signatures. Decoding each for every agent would take the servers' cores.
type reader struct {
	mu    sync.Mutex
	known map[string]stamp
}

// signatureMark precedes a node info's signature, and its membership certificate's.
var signatureMark = []byte(`"signature":"`)

// serialsMark is in the bulletin that a real agent answers with its own serials.
var serialsMark = []byte(`"has":`)

func readFrame(stream io.Reader) ([]byte, error) {
	var size uint32
	if err := binary.Read(stream, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	frame := make([]byte, size)
	_, err := io.ReadFull(stream, frame)
	return frame, err
}

// stamps says which node infos a bulletin has. New ones go in the book.
func (r *reader) stamps(frame []byte, book *addrbook.Book) []stamp {
	if stamps := r.recognise(frame); 2*len(stamps) == bytes.Count(frame, signatureMark) {
		return stamps
	}
	var bulletin mesh.Bulletin
	check(json.Unmarshal(frame, &bulletin))
	for _, signed := range bulletin.NodeInfos {
		if r.recognise(must(json.Marshal(signed))) == nil {
			r.learn(must(signed.Open(book.CA())), book)
		}
	}
	return r.recognise(frame)
}

func (r *reader) recognise(text []byte) (stamps []stamp) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for part := range bytes.SplitSeq(text, signatureMark) {
		signature, _, _ := bytes.Cut(part, []byte(`"`))
		if s, known := r.known[string(signature)]; known {
			stamps = append(stamps, s)
		}
	}
	return stamps
}

func (r *reader) learn(entry addrbook.Entry, book *addrbook.Book) stamp {
	book.Add(entry)
	s := stamp{entry.ID(), entry.Serial}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.known[base64.StdEncoding.EncodeToString(entry.Signed.Signature)] = s
	return s
}
