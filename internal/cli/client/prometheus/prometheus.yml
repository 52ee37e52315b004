# Scrapes rove, the API server and CoreDNS on every node of a cluster, through one of its servers.
# To use this with another configuration, copy the entries of rule_files and scrape_configs there.
rule_files:
  - rove-rules.yml

scrape_configs:
  # Each target has its node's name as instance, and rove, apiserver or coredns as job.
  - job_name: rove
    scrape_interval: 30s
    scheme: https
    tls_config: &rove
      server_name: rove-metrics.invalid
      ca_file: rove-ca.crt
      cert_file: rove-client.pem
      key_file: rove-client.pem
    http_sd_configs:
      - url: "https://SERVER/targets"
        refresh_interval: 30s
        tls_config: *rove
