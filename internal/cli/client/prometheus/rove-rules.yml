groups:
  - name: rove
    interval: 15s
    rules:
      - alert: RoveUnreachable
        expr: absent(up{job="rove"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Prometheus reaches no node.
          description: The server that it asks is off or has moved, or its grant has expired or was revoked. See rove access list.

      - alert: RoveNodeLost
        expr: max by (peer) (rove_link_up) == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "No node has a link to {{ $labels.peer }}."
          description: "Start it. If it is gone for good, run rove node remove {{ $labels.peer }}."

      - alert: RoveLinkDown
        expr: rove_link_up == 0 and on (peer) max by (peer) (rove_link_up) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no link to {{ $labels.peer }}, which others reach."
          description: "See rove doctor --node {{ $labels.instance }}."

      - alert: RoveDatastoreDown
        expr: rove_condition{code=~"datastore|database|datastore-full"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use the datastore."
          description: "See rove status --node {{ $labels.instance }}."

      - alert: RoveCondition
        expr: rove_condition{code!~"peer-lost|datastore|database|datastore-full"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has the condition {{ $labels.code }} {{ $labels.subject }}"
          description: "rove status --node {{ $labels.instance }} has the remedy."

      - alert: RoveComponentDown
        expr: up{job=~"apiserver|coredns"} == 0 and on (instance) up{job="rove"} == 1
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} does not answer on {{ $labels.instance }}."
          description: "See rove status --node {{ $labels.instance }}."

      - alert: RoveAPIErrors
        expr: >
          sum by (instance) (rate(apiserver_request_total{job="apiserver", code=~"5.."}[5m]))
          / sum by (instance) (rate(apiserver_request_total{job="apiserver"}[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The API server of {{ $labels.instance }} fails {{ $value | humanizePercentage }} of its requests."
          description: "See rove logs kube-apiserver --node {{ $labels.instance }}."

      - alert: RoveDNSErrors
        expr: >
          sum by (instance) (rate(coredns_dns_responses_total{job="coredns", rcode="SERVFAIL"}[5m]))
          / sum by (instance) (rate(coredns_dns_responses_total{job="coredns"}[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "DNS on {{ $labels.instance }} fails {{ $value | humanizePercentage }} of its queries."
          description: "See rove logs coredns --node {{ $labels.instance }}."

      - alert: RoveCertificateExpiring
        expr: rove_certificate_expiry_seconds < 30 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The certificate {{ $labels.name }} of {{ $labels.instance }} is long overdue for renewal."
          description: rove certificate rotate on that node says why.

      - alert: RoveSnapshotOld
        expr: min(rove_snapshot_age_seconds) > 2 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The newest snapshot is {{ $value | humanizeDuration }} old."
          description: See rove snapshot list, and rove status --all.

      - alert: RoveNodeMovesOften
        expr: increase(rove_moves_total[1h]) > 10
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} keeps changing its address."
          description: "See rove history --node {{ $labels.instance }} --kind move."
