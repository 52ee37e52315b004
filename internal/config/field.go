package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"rove/internal/cluster"
)

// Shape is how a setting's text divides into values.
type Shape int

// The shapes.
const (
	Single Shape = iota
	Switch       // true if given as a flag with no value
	List         // repeatable, and split at commas
	Args         // repeatable; commas belong to the value
	Hidden       // a secret, which also has a -file twin
)

// field ties a setting to its place in Config.
type field struct {
	Shape       Shape
	Placeholder string
	// store parses one value into c, adding to the field if it is a list. It returns the value as
	// "config show" prints it, which is alike however it was written.
	store func(c *Config, v value) (shown string, err error)
}

// value is one piece of text for a setting.
type value struct {
	text string
	// isPath marks text that came through a secret's -file twin.
	isPath bool
	from   string
	layer  layer
}

func (f field) repeats() bool { return f.Shape == List || f.Shape == Args }

// split cuts text into values. Empty text sets nothing.
func (f field) split(text string) (texts []string) {
	parts := []string{text}
	if f.Shape == List {
		parts = strings.Split(text, ",")
	}
	for _, part := range parts {
		if part = strings.TrimSpace(part); part != "" {
			texts = append(texts, part)
		}
	}
	return texts
}

func one[T any](placeholder string, parse func(string) (T, error), place func(*Config) *T) field {
	return field{Single, placeholder, func(c *Config, v value) (string, error) {
		parsed, err := parse(v.text)
		*place(c) = parsed
		return fmt.Sprint(parsed), err
	}}
}

func list[T any](placeholder string, parse func(string) (T, error), place func(*Config) *[]T) field {
	return field{List, placeholder, func(c *Config, v value) (string, error) {
		parsed, err := parse(v.text)
		*place(c) = append(*place(c), parsed)
		return fmt.Sprint(parsed), err
	}}
}

// perFamily is a list with one entry for each address family.
func perFamily[T fmt.Stringer](placeholder string, parse func(string) (T, error), place func(*Config) *[]T) field {
	f := list(placeholder, parse, place)
	add := f.store
	f.store = func(c *Config, v value) (string, error) {
		shown, err := add(c, v)
		all, isIPv6 := *place(c), strings.Contains(shown, ":")
		if err == nil && slices.ContainsFunc(all[:len(all)-1], func(other T) bool { return strings.Contains(other.String(), ":") == isIPv6 }) {
			err = errors.New("give at most one value for IPv4 and one for IPv6")
		}
		return shown, err
	}
	return f
}

func toggle(place func(*Config) *bool) field {
	f := one("", ParseBool, place)
	f.Shape = Switch
	return f
}

// sharedToggle is a switch of the whole cluster, for which "false" is not the same as nothing.
func sharedToggle(place func(*Config) *cluster.Flag) field {
	f := one("", parseFlag, place)
	f.Shape = Switch
	return f
}

// then has a field do more once a value is stored.
func (f field) then(more func(*Config)) field {
	store := f.store
	f.store = func(c *Config, v value) (string, error) {
		defer more(c)
		return store(c, v)
	}
	return f
}

func args(w wiring, place func(*Config) *[]Arg) field {
	f := list("FLAG=VALUE", w.parse, place)
	f.Shape = Args
	return f
}

func secret(place func(*Config) *Secret) field {
	return field{Hidden, "SECRET", func(c *Config, v value) (string, error) {
		s := Secret{text: v.text}
		if v.isPath {
			path, err := parsePath[string](v.text)
			if err != nil {
				return "", err
			}
			s = Secret{path: path}
		}
		*place(c) = s
		return s.String(), nil
	}}
}
