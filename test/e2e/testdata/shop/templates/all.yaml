{{- $certificate := genSelfSignedCert "shop.lab.test" nil (list "shop.lab.test") 30 }}
apiVersion: v1
kind: Secret
metadata: {name: shop}
type: kubernetes.io/tls
data: {tls.crt: {{ b64enc $certificate.Cert }}, tls.key: {{ b64enc $certificate.Key }} }
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: shop}
spec:
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec:
      nodeSelector: {kubernetes.io/hostname: {{ .Values.node }} }
      securityContext: {runAsUser: 1000}
      terminationGracePeriodSeconds: 1
      containers:
      - name: shop
        image: lab.test/probe:1
        args: [serve, ":8080"]
        env: [{name: NODE, value: {{ .Values.greeting }} }]
        volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
  - metadata: {name: data}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Service
metadata: {name: shop}
spec:
  type: LoadBalancer
  selector: {app: shop}
  ports: [{name: tcp, port: 8000, targetPort: 8080}, {name: udp, port: 8000, targetPort: 8080, protocol: UDP}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: shop}
spec:
  tls: [{hosts: [shop.lab.test], secretName: shop}]
  rules:
  - host: shop.lab.test
    http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: shop, port: {name: tcp}}}}]}
