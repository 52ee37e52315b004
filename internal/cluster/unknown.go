package cluster

import (
	"encoding/json"
	"maps"
	"reflect"
	"strings"
)

// unknownFields are those of a JSON object that a later rove wrote. Documents carry them along, so that a server does not
// drop them when it rewrites one.
type unknownFields map[string]json.RawMessage

// decodeKeeping decodes an object into a struct, and keeps the fields that the struct has no place for.
func decodeKeeping[T any](data []byte, into *T, unknown *unknownFields) error {
	if err := json.Unmarshal(data, into); err != nil {
		return err
	}
	var fields unknownFields
	if err := json.Unmarshal(data, &fields); err != nil {
		return err
	}
	for _, field := range reflect.VisibleFields(reflect.TypeFor[T]()) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		delete(fields, name)
	}
	if len(fields) > 0 {
		*unknown = fields
	}
	return nil
}

// encodeWith is the reverse of decodeKeeping.
func encodeWith[T any](v T, unknown unknownFields) ([]byte, error) {
	known, err := json.Marshal(v)
	if err != nil || len(unknown) == 0 {
		return known, err
	}
	var all unknownFields
	if err := json.Unmarshal(known, &all); err != nil {
		return nil, err
	}
	maps.Copy(all, unknown)
	return json.Marshal(all)
}

// These have the documents' fields, and not their methods.
type (
	plainRecord    Record
	plainSettings  Settings
	plainRoster    Roster
	plainEntry     Entry
	plainJoinToken JoinToken
	plainState     State
)

// MarshalJSON implements json.Marshaler.
func (r Record) MarshalJSON() ([]byte, error) { return encodeWith(plainRecord(r), r.unknown) }

// UnmarshalJSON implements json.Unmarshaler.
func (r *Record) UnmarshalJSON(data []byte) error {
	return decodeKeeping(data, (*plainRecord)(r), &r.unknown)
}

// MarshalJSON implements json.Marshaler.
func (s Settings) MarshalJSON() ([]byte, error) { return encodeWith(plainSettings(s), s.unknown) }

// UnmarshalJSON implements json.Unmarshaler.
func (s *Settings) UnmarshalJSON(data []byte) error {
	return decodeKeeping(data, (*plainSettings)(s), &s.unknown)
}

// MarshalJSON implements json.Marshaler.
func (r Roster) MarshalJSON() ([]byte, error) { return encodeWith(plainRoster(r), r.unknown) }

// UnmarshalJSON implements json.Unmarshaler.
func (r *Roster) UnmarshalJSON(data []byte) error {
	return decodeKeeping(data, (*plainRoster)(r), &r.unknown)
}

// MarshalJSON implements json.Marshaler.
func (e Entry) MarshalJSON() ([]byte, error) { return encodeWith(plainEntry(e), e.unknown) }

// UnmarshalJSON implements json.Unmarshaler.
func (e *Entry) UnmarshalJSON(data []byte) error {
	return decodeKeeping(data, (*plainEntry)(e), &e.unknown)
}

// MarshalJSON implements json.Marshaler.
func (t JoinToken) MarshalJSON() ([]byte, error) { return encodeWith(plainJoinToken(t), t.unknown) }

// UnmarshalJSON implements json.Unmarshaler.
func (t *JoinToken) UnmarshalJSON(data []byte) error {
	return decodeKeeping(data, (*plainJoinToken)(t), &t.unknown)
}

// MarshalJSON implements json.Marshaler.
func (s State) MarshalJSON() ([]byte, error) { return encodeWith(plainState(s), s.unknown) }

// UnmarshalJSON implements json.Unmarshaler.
func (s *State) UnmarshalJSON(data []byte) error {
	return decodeKeeping(data, (*plainState)(s), &s.unknown)
}
