# docker compose up --scale callrouter=3. Put both keys in .env first: see docs/operations.md.
services:
  redis:
    image: redis:8.2  # AGPLv3. 7.4 has no free licence, and Valkey refuses its files by default
    command: >-
      redis-server --appendonly yes --appendfsync always --save "" --maxmemory-policy noeviction
    volumes:
      - redis:/data
    healthcheck:
      test: ["CMD-SHELL", "redis-cli ping | grep -q PONG"]
      interval: 5s
    restart: unless-stopped

  callrouter:
    build: .
    environment:
      CALLROUTER_REDIS: redis://redis:6379
      CALLROUTER_AUDIOSOCKET_HOST: 0.0.0.0
      CALLROUTER_AUDIOSOCKET_PORT: 9092
      CALLROUTER_OPERATOR_KEY: ${CALLROUTER_OPERATOR_KEY:?put a long random key in .env}
      CALLROUTER_IVR_KEY: ${CALLROUTER_IVR_KEY:?put another long random key in .env}
    env_file:
      - path: .env
        required: false
    depends_on:
      redis:
        condition: service_healthy
    healthcheck:
      test: ["CMD", "python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz', timeout=5)"]
      interval: 10s
      start_period: 120s
    init: true
    stop_grace_period: 150s  # open streams get 120 s, and then requests 15 s
    restart: unless-stopped

  balancer:
    image: nginx:1.28-alpine
    ports:
      - "127.0.0.1:8000:8000"
      - "127.0.0.1:9092:9092"  # AudioSocket is not encrypted: publish it to a private network at most
    volumes:
      - ./deploy/nginx.conf:/etc/nginx/nginx.conf:ro
    depends_on:
      callrouter:
        condition: service_healthy
    healthcheck:
      test: ["CMD", "wget", "-qO-", "http://127.0.0.1:8000/healthz"]
      interval: 10s
    restart: unless-stopped

  # docker compose --profile monitoring up. It needs a read-only key: see docs/monitoring.md.
  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [monitoring]
    ports:
      - "127.0.0.1:9090:9090"
    volumes:
      - ./deploy/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    secrets: [callrouter_reader_key]
    restart: unless-stopped

secrets:
  callrouter_reader_key:
    environment: PROMETHEUS_READER_KEY

volumes:
  redis:
  prometheus:
