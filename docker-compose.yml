# The whole service on one machine. docs/guides/deployment.md has the rest.
#
#   deploy/make-env.sh && docker compose up --detach --build
name: figpoint

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local} # rotated, unlike the default

x-settings: &settings
  FIGPOINT_REDIS_URL: redis://:${REDIS_PASSWORD:?run deploy/make-env.sh}@redis:6379/0
  FIGPOINT_DATABASE_URL: postgresql://figpoint:${POSTGRES_PASSWORD:?run deploy/make-env.sh}@postgres:5432/figpoint
  FIGPOINT_QUEUE_DEPTH: ${FIGPOINT_QUEUE_DEPTH:-32}
  # These are passed on from .env or the shell, where they are set.
  FIGPOINT_METHOD:
  FIGPOINT_LEASE_SECONDS:
  FIGPOINT_STAGE_SECONDS:
  FIGPOINT_MAX_ATTEMPTS:
  FIGPOINT_MAX_BACKLOG:
  FIGPOINT_FETCH_HOSTS:
  FIGPOINT_FETCH_RATE:
  FIGPOINT_FETCH_SECONDS:
  FIGPOINT_FETCH_MIB:
  FIGPOINT_PMC_BUCKET_URL:
  FIGPOINT_PMC_SEARCH_URL:
  FIGPOINT_NCBI_API_KEY:
  FIGPOINT_NCBI_EMAIL:
  FIGPOINT_PROXY_URL:
  FIGPOINT_NO_PROXY:
  FIGPOINT_NOTIFY_URLS:
  FIGPOINT_MODEL_DIRECTORY:
  FIGPOINT_URL: ${FIGPOINT_URL:-http://127.0.0.1:${API_PORT:-8750}}
  FIGPOINT_LOG_LEVEL:

x-role: &role
  <<: *service
  image: figpoint:local
  pull_policy: never # `migrate` builds it
  environment: *settings
  volumes: [store:/data]
  tmpfs: [/tmp]
  read_only: true
  cap_drop: [ALL]
  init: true
  stop_grace_period: 30s
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-check: &check
  interval: 30s
  timeout: 20s
  start_period: 2m
  start_interval: 3s

services:
  redis:
    <<: *service
    image: redis:8
    command:
      - redis-server
      - --requirepass
      - ${REDIS_PASSWORD:?run deploy/make-env.sh}
      - --appendonly
      - "yes"
      - --appendfsync # with the default, an acknowledged XADD can be lost for up to a second
      - always
      - --maxmemory
      - ${REDIS_MAXMEMORY:-2gb}
      - --maxmemory-policy
      - noeviction
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run deploy/make-env.sh}
    ports: ["127.0.0.1:${REDIS_PORT:-6379}:6379"]
    volumes: [redis:/data]
    healthcheck:
      <<: *check
      test: [CMD-SHELL, redis-cli -p 6379 ping | grep -q PONG]

  postgres:
    <<: *service
    image: pgvector/pgvector:pg17-trixie # postgres:17, with the extension for similarity search
    environment:
      POSTGRES_USER: figpoint
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run deploy/make-env.sh}
    ports: ["127.0.0.1:${POSTGRES_PORT:-5432}:5432"]
    volumes: [postgres:/var/lib/postgresql/data]
    shm_size: 256mb
    healthcheck:
      <<: *check
      # Over TCP, because the server that sets up a new volume listens only on a socket.
      test: [CMD, pg_isready, -h, 127.0.0.1, -p, "5432", -U, figpoint]

  migrate:
    <<: *role
    build: {context: ., dockerfile: deploy/Dockerfile}
    command: [migrate]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  intake:
    <<: *role
    command: [intake]
    healthcheck:
      <<: *check
      test: [CMD, figpoint, health, intake]

  dispatcher:
    <<: *role
    command: [dispatch]
    healthcheck:
      <<: *check
      test: [CMD, figpoint, health, dispatcher]

  fetcher:
    <<: *role
    command: [fetcher]
    healthcheck:
      <<: *check
      test: [CMD, figpoint, health, fetcher]

  notifier:
    <<: *role
    command: [notifier]
    environment:
      <<: *settings
      FIGPOINT_NOTIFY_SECRET: # needed with FIGPOINT_NOTIFY_URLS
    healthcheck:
      <<: *check
      test: [CMD, figpoint, health, notifier]

  worker:
    <<: *role
    command: [worker, --workers, "2"]
    deploy:
      replicas: ${WORKER_REPLICAS:-1}
    healthcheck:
      <<: *check
      test: [CMD, figpoint, health, worker]

  api:
    <<: *role
    command: [serve, --host, 0.0.0.0, --port, "8750"]
    environment:
      <<: *settings
      FIGPOINT_ADMIN_TOKEN: ${FIGPOINT_ADMIN_TOKEN:?run deploy/make-env.sh}
      FIGPOINT_WEBHOOK_SECRET: ${FIGPOINT_WEBHOOK_SECRET:?run deploy/make-env.sh}
      FIGPOINT_ALLOWED_HOSTS:
    ports: ["127.0.0.1:${API_PORT:-8750}:8750"]
    healthcheck:
      <<: *check
      test: [CMD, python, -c, "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8750/readyz')"]

  # Runs with COMPOSE_PROFILES=pmc in .env.
  follower:
    <<: *role
    profiles: [pmc]
    command: [follow, pmc, --query, "${PMC_QUERY:-}"]
    healthcheck:
      <<: *check
      test: [CMD, figpoint, health, follower]

  # docker compose run --rm cli status
  cli:
    <<: *role
    profiles: [cli]
    command: [status]
    restart: "no"

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  grafana:
    <<: *service
    image: grafana/grafana:12.3.1
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run deploy/make-env.sh}
    env_file: deploy/grafana/settings.env
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    volumes:
      - ./deploy/grafana/datasource.yml:/etc/grafana/provisioning/datasources/datasource.yml:ro
      - ./deploy/grafana/provider.yml:/etc/grafana/provisioning/dashboards/provider.yml:ro
      - ./deploy/grafana/figpoint.json:/etc/grafana/dashboards/figpoint.json:ro
      - grafana:/var/lib/grafana
    depends_on:
      prometheus: {condition: service_healthy}
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]

volumes:
  store:
  redis:
  postgres:
  prometheus:
  grafana:
