apiVersion: apps/v1
kind: Deployment
metadata: {name: twice}
spec:
  replicas: 0
  selector: {matchLabels: {app: twice}}
  template:
    metadata: {labels: {app: twice}}
    spec:
      containers:
      - {name: it, image: "lab.test/probe:1", env: [{name: MODE, value: default}, {name: MODE, value: mine}]}
