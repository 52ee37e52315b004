package config

import (
	"fmt"
	"slices"
)

// KubeletFile is the KubeletConfiguration that kubelet-arg names, or empty. KubeletOverlay holds its fields.
func (c Config) KubeletFile() string { return last(c.KubeletArgs, "config") }

// readKubeletFile reads that file like a document among the settings, and returns the fields that are for the kubelet.
func (r *resolver) readKubeletFile() (fields Overlay) {
	args, _ := Lookup(kubeletArg)
	var path string
	for _, v := range r.chosen[args.Setting].values {
		if flag, text := splitArg(v.text); flag == "config" {
			path = text
		}
	}
	if path == "" {
		return nil
	}
	text, err := readText(path)
	if unread(err) {
		return nil // whoever starts a kubelet says so
	}
	var entries []entry
	if err == nil {
		entries, err = parseEntries(text)
	}
	if err != nil {
		r.faultf("%s: %w", path, err)
		return nil
	}
	if slices.ContainsFunc(entries, func(e entry) bool { return e.role != "" || e.key != "" && e.kind != kubeletKind }) {
		r.faultf("%s: kubelet-arg config names this file, so it has to hold only a %s, with its kind and apiVersion", path, kubeletKind)
		return nil
	}
	for _, e := range entries {
		from := fmt.Sprintf("%s:%d", path, e.line)
		switch {
		case e.key == "":
			r.remark(from, e)
		case e.key == kubeletDocument.setting:
			fields = r.kubeletFields(from, e.texts)
		case slices.ContainsFunc(e.texts, generated.MatchString):
			r.notef("%s: rove has no need of %s: %s", from, e.texts[0], makesItsOwn)
		default:
			r.lift(e.key, e.texts, from, fileLayer)
		}
	}
	return fields
}

func (r *resolver) kubeletFields(from string, documents []string) (fields Overlay) {
	for _, document := range documents {
		next, err := kubeletDocument.parse(document)
		if err != nil {
			r.faultf("%s: %w", from, err)
		}
		fields = next.Over(fields)
	}
	return fields
}
