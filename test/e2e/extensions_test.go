package e2e

import (
	"encoding/base64"
	"fmt"
	"time"

	"rove/internal/cluster/pki"
	"rove/test/stage"
)

const extensions = `
apiVersion: v1
kind: Pod
metadata: {name: extension, labels: {app: extension}}
spec:
  nodeName: %[1]s
  containers: [{name: it, image: "lab.test/probe:1", args: [extend], env: [{name: NODE, value: %[1]s}, {name: BUNDLE, value: %[2]q}]}]
---
apiVersion: v1
kind: Service
metadata: {name: extension}
spec: {selector: {app: extension}, ports: [{port: 443, targetPort: 8443}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: lab}
webhooks:
- name: refuse.lab.test
  admissionReviewVersions: [v1]
  sideEffects: None
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [resourcequotas]}]
  clientConfig: {caBundle: %[3]s, service: {namespace: default, name: extension, path: /refuse}}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.lab.test}
spec: {group: lab.test, version: v1, groupPriorityMinimum: 100, versionPriority: 100, caBundle: %[3]s, service: {namespace: default, name: extension}}
`

// extensionsWork runs a webhook and an aggregated API on a node, and calls both through a server.
func extensionsWork(server, on *stage.Node) {
	server.Helper()
	ca, err := pki.NewCA("lab")
	server.Must(err)
	key, err := pki.NewKey()
	server.Must(err)
	certificate, err := ca.Issue(pki.Leaf{Hosts: []string{"extension.default.svc"}}, &key.PublicKey, time.Now())
	server.Must(err)
	yaml := fmt.Sprintf(extensions, on.Name, append(certificate, pki.EncodeKey(key)...), base64.StdEncoding.EncodeToString(ca.Certificate.PEM()))
	server.Apply(yaml)

	server.Eventually("the webhook", says("refused on "+on.Name, func() (string, error) {
		_, err := server.Try("rove", "kubectl", "create", "quota", "q", "--dry-run=server")
		return fmt.Sprint(err), nil
	}))
	server.Eventually("the aggregated API", says("system:admin through front-proxy-client", func() (string, error) {
		return server.Try("rove", "kubectl", "get", "--raw", "/apis/lab.test/v1/caller")
	}))
	server.Must(errorOf(server.Feed(yaml, "rove", "kubectl", "delete", "-f", "-")))
}
