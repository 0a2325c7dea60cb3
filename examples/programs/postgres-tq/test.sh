#!/bin/sh
# The suite has a variable of its own.
POSTGRES_DSN="$DATABASE_URL" exec .venv/bin/pytest "$@"
