apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata: {name: traefik, namespace: kube-system}
spec:
  chart: $CHART
  repo: $SOURCE
  version: $VERSION
  forceConflicts: true
  values:
    image: {registry: $REGISTRY, repository: $REPOSITORY}
    global: {checkNewVersion: false}
    priorityClassName: system-cluster-critical
    tolerations:
    - {key: CriticalAddonsOnly, operator: Exists}
    - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
    service: {spec: {ipFamilyPolicy: PreferDualStack}}
