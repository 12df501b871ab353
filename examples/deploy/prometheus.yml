# Scrapes the nodes of compose.yml, as a user who may Describe the cluster.
rule_files: [alerts.yml]

scrape_configs:
  - job_name: weirlog
    scrape_interval: 15s
    basic_auth: { username: prometheus, password_file: password }
    # For nodes that have a certificate:
    # scheme: https
    # tls_config: { ca_file: ca.pem }
    static_configs:
      - targets: ["127.0.0.1:19644", "127.0.0.1:29644", "127.0.0.1:39644"]
