package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	proxy "k8s.io/kube-proxy/config/v1alpha1"
	kubelet "k8s.io/kubelet/config/v1beta1"
	strict "sigs.k8s.io/json"

	"rove/internal/base/wellknown"
)

// Overlay is some fields of a component's configuration file, whose schema is upstream's.
type Overlay map[string]any

func (o Overlay) String() string {
	text, _ := json.Marshal(map[string]any(o))
	return string(text)
}

// Over returns base with these fields in place of its own, at any depth.
func (o Overlay) Over(base map[string]any) Overlay {
	merged := Overlay{}
	maps.Copy(merged, base)
	for name, value := range o {
		below, _ := base[name].(map[string]any)
		if above, nested := value.(map[string]any); nested && below != nil {
			value = map[string]any(Overlay(above).Over(below))
		}
		if value != "" { // as in kubeadm's dumps, which mean "the default" by it
			merged[name] = value
		}
	}
	return merged
}

func (o Overlay) text(field string) string {
	text, _ := o[field].(string)
	return text
}

func (o Overlay) has(path string) bool {
	first, rest, deeper := strings.Cut(path, ".")
	inner, _ := o[first].(map[string]any)
	return o[first] != nil && (!deeper || Overlay(inner).has(rest))
}

// componentDocument is a kind of configuration file.
type componentDocument struct {
	setting string
	schema  reflect.Type
	// wired returns readers for the fields that rove sets itself, by path.
	wired func() fields
}

var kubeletDocument = componentDocument{"kubelet-configuration", reflect.TypeFor[kubelet.KubeletConfiguration](), func() fields {
	return fields{
		"clusterDNS": to("cluster-dns"), "clusterDomain": to("cluster-domain"), "resolvConf": to("resolv-conf"), "address": to("bind-address"),
		"containerRuntimeEndpoint": to("container-runtime-endpoint"), "imageServiceEndpoint": to("image-service-endpoint"),
		"registerWithTaints": each(taint), "registerNode": needless("servers make the Node"),
		"port":               unsupported("rove depends on the usual port: leave it out", strconv.Itoa(wellknown.KubeletPort)),
		"healthzPort":        unsupported("rove depends on the usual port: leave it out", strconv.Itoa(wellknown.KubeletHealthPort)),
		"rotateCertificates": needless(ownPKI), "serverTLSBootstrap": needless(ownPKI),
		"tlsCertFile": needless(ownPKI), "tlsPrivateKeyFile": needless(ownPKI), "authentication.x509": needless(ownPKI),
	}
}}

var proxyDocument = componentDocument{"kube-proxy-configuration", reflect.TypeFor[proxy.KubeProxyConfiguration](), func() fields {
	return fields{"clusterCIDR": to("cluster-cidr"), "hostnameOverride": to("node-name"), "clientConnection.kubeconfig": needless(ownPKI)}
}}

func (d componentDocument) parse(text string) (o Overlay, err error) {
	unknown, err := strict.UnmarshalStrict([]byte(text), reflect.New(d.schema).Interface())
	if err := errors.Join(append(unknown, err, strict.UnmarshalCaseSensitivePreserveInts([]byte(text), &o))...); err != nil {
		return nil, err
	}
	for _, path := range slices.Sorted(maps.Keys(d.wired())) {
		if o.has(path) {
			return nil, fmt.Errorf("rove sets %s itself: leave it out", path)
		}
	}
	return o, nil
}

// read takes a document under the rules of every other setting.
func (d componentDocument) read(t *translation, kind string, root *yaml.Node) {
	wired := d.wired()
	maps.Copy(wired, typeFields())
	var conform func(path string, node *yaml.Node, schema reflect.Type) any
	conform = func(path string, node *yaml.Node, schema reflect.Type) (value any) {
		for schema.Kind() == reflect.Pointer {
			schema = schema.Elem()
		}
		switch _, custom := reflect.New(schema).Interface().(json.Unmarshaler); {
		case custom:
		case schema.Kind() == reflect.Struct:
			found, types := map[string]any{}, fieldsOf(schema)
			if path == kind {
				types["metadata"] = nil
			}
			t.keys(path, node, slices.Sorted(maps.Keys(types)), func(name, path string, inner *yaml.Node) {
				if read := wired[strings.TrimPrefix(path, kind+".")]; read != nil {
					read(t, path, inner)
				} else {
					found[name] = conform(path, inner, types[name])
				}
			})
			return found
		case schema.Kind() == reflect.Slice:
			items := []any{}
			each(func(_ *translation, path string, item *yaml.Node) {
				items = append(items, conform(path, item, schema.Elem()))
			})(t, path, node)
			return items
		case schema.Kind() == reflect.Map && node.Kind == yaml.MappingNode:
			found := map[string]any{}
			for pair := range slices.Chunk(node.Content, 2) {
				found[pair[0].Value] = conform(path, dealias(pair[1]), schema.Elem())
			}
			return found
		case schema.Kind() == reflect.String && node.Kind == yaml.ScalarNode:
			return node.Value
		case schema.Kind() == reflect.Bool:
			if yes, err := ParseBool(node.Value); err == nil {
				return yes
			}
		}
		decodeErr := node.Decode(&value)
		if text, err := json.Marshal(value); errors.Join(decodeErr, err, json.Unmarshal(text, reflect.New(schema).Interface())) != nil {
			t.faultf(node, "%s: expected a value of the type %s", path, schema.Name())
			return nil
		}
		return value
	}
	if overlay := Overlay(conform(kind, root, d.schema).(map[string]any)); len(overlay) > 0 {
		t.set(d.setting, root, overlay.String())
	}
}

// fieldsOf returns a struct's fields by their names in JSON.
func fieldsOf(schema reflect.Type) map[string]reflect.Type {
	types := map[string]reflect.Type{}
	for field := range schema.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name == "" && field.Anonymous {
			maps.Copy(types, fieldsOf(field.Type))
		} else if name != "" && name != "-" {
			types[name] = field.Type
		}
	}
	return types
}
