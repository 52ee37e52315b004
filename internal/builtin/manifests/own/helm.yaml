apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: helmcharts.helm.cattle.io}
spec:
  group: helm.cattle.io
  names: {kind: HelmChart, plural: helmcharts, shortNames: [hc]}
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Chart, type: string, jsonPath: .spec.chart}
    - {name: Version, type: string, jsonPath: .spec.version}
    - {name: Failed, type: string, jsonPath: '.status.conditions[?(@.type=="Failed")].status'}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
          spec:
            type: object
            properties:
              chart: {type: string}
              chartContent: {type: string}
              version: {type: string}
              repo: {type: string}
              repoCA: {type: string}
              targetNamespace: {type: string}
              timeout: {type: string}
              createNamespace: {type: boolean}
              plainHTTP: {type: boolean}
              insecureSkipTLSVerify: {type: boolean}
              authPassCredentials: {type: boolean}
              takeOwnership: {type: boolean}
              authSecret: {type: object, properties: {name: {type: string}}}
              dockerRegistrySecret: {type: object, properties: {name: {type: string}}}
              repoCAConfigMap: {type: object, properties: {name: {type: string}}}
              set: {type: object, additionalProperties: {x-kubernetes-preserve-unknown-fields: true}}
              values: {type: object, x-kubernetes-preserve-unknown-fields: true}
              valuesContent: {type: string}
              valuesSecrets:
                type: array
                items:
                  type: object
                  properties: {name: {type: string}, keys: {type: array, items: {type: string}}, ignoreUpdates: {type: boolean}}
              failurePolicy: {type: string, enum: [abort, reinstall, retry]}
              serverSide: {type: string, enum: ["true", "false", auto]}
              forceConflicts: {type: boolean}
              driver:
                type: string
                enum: [secret, configmap]
                default: secret
                x-kubernetes-validations: [{rule: self == oldSelf, message: a release cannot move to another driver}]
              # The rest is about the job pod, which rove has no need of.
              bootstrap: {type: boolean}
              helmVersion: {type: string}
              jobImage: {type: string}
              backOffLimit: {type: integer}
              podSecurityContext: {type: object, x-kubernetes-preserve-unknown-fields: true}
              securityContext: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: helmchartconfigs.helm.cattle.io}
spec:
  group: helm.cattle.io
  names: {kind: HelmChartConfig, plural: helmchartconfigs, shortNames: [hcc]}
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              values: {type: object, x-kubernetes-preserve-unknown-fields: true}
              valuesContent: {type: string}
              valuesSecrets:
                type: array
                items:
                  type: object
                  properties: {name: {type: string}, keys: {type: array, items: {type: string}}, ignoreUpdates: {type: boolean}}
              failurePolicy: {type: string, enum: [abort, reinstall, retry]}
              serverSide: {type: string, enum: ["true", "false", auto]}
              forceConflicts: {type: boolean}
