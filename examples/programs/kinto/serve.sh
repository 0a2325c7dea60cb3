#!/bin/sh
# Kinto has a variable for each of its backends.
export KINTO_STORAGE_URL="$DATABASE_URL" KINTO_PERMISSION_URL="$DATABASE_URL"
exec .venv/bin/kinto start --ini kinto.ini --port "$PORT"
