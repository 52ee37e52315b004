{{- $selector := "app.kubernetes.io/name: traefik, app.kubernetes.io/instance: traefik-kube-system" }}
{{- $labels := printf "{%s, helm.sh/chart: traefik-1.0.0, app.kubernetes.io/managed-by: Helm}" $selector }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: traefik, labels: {{ $labels }} }
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: traefik-kube-system, labels: {{ $labels }} }
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: traefik, namespace: kube-system}]
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: traefik, labels: {{ $labels }} }
spec: {controller: traefik.io/ingress-controller}
---
apiVersion: v1
kind: Service
metadata: {name: traefik, labels: {{ $labels }} }
spec:
  type: LoadBalancer
  selector: { {{ $selector }} }
  ports: [{name: web, port: 80, targetPort: web}, {name: websecure, port: 443, targetPort: websecure}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: traefik, labels: {{ $labels }} }
spec:
  selector: {matchLabels: { {{ $selector }} }}
  template:
    metadata: {labels: {{ $labels }} }
    spec:
      serviceAccountName: traefik
      automountServiceAccountToken: true
      containers:
      - name: traefik
        image: "{{ .Values.image.registry }}/{{ .Values.image.repository }}:{{ .Values.image.tag }}"
        args:
        - --entrypoints.web.address=:8000
        - --entrypoints.websecure.address=:8443
        - --entrypoints.websecure.http.tls=true
        - --providers.kubernetesingress.ingressendpoint.publishedservice=kube-system/traefik
        - --global.checknewversion=false
        ports: [{name: web, containerPort: 8000}, {name: websecure, containerPort: 8443}]
        readinessProbe: {httpGet: {port: web, httpHeaders: [{name: Host, value: shop.lab.test}]}, periodSeconds: 1, timeoutSeconds: 10}
