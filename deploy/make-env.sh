#!/bin/sh
# Writes fresh secrets to .env in the current directory, for docker-compose.yml. Only their owner can read them.
set -eu

if [ -e .env ]; then
    echo ".env exists already, and the database keeps the password that it was made with. Nothing was changed." >&2
    exit 1
fi

hex() { od -An -N24 -tx1 /dev/urandom | tr -d ' \n'; }

umask 077
cat >.env <<SECRETS
POSTGRES_PASSWORD=$(hex)
REDIS_PASSWORD=$(hex)
GRAFANA_PASSWORD=$(hex)
FIGPOINT_ADMIN_TOKEN=$(hex)
FIGPOINT_WEBHOOK_SECRET=whsec_$(head -c 24 /dev/urandom | base64)
FIGPOINT_NOTIFY_SECRET=whsec_$(head -c 24 /dev/urandom | base64)
SECRETS
echo "Wrote .env. Start the service with: docker compose up --detach --build"
