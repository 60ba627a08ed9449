# Prometheus for docker-compose.yml. Counters belong to one replica, so each is scraped at its own
# address, never through the balancer.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: callrouter
    authorization: {credentials_file: /run/secrets/callrouter_reader_key}
    dns_sd_configs:
      - {names: [callrouter], type: A, port: 8000, refresh_interval: 10s}
