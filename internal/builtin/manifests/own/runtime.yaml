apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: $NAME}
handler: $NAME
