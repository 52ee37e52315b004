apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gates.lab.test}
spec:
  group: lab.test
  names: {kind: Gate, plural: gates}
  scope: Cluster
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, description: from-the-chart}}}]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: routes.lab.test}
spec:
  group: lab.test
  names: {kind: Route, plural: routes}
  scope: Cluster
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, description: from-the-chart}}}]
