#!/bin/sh
# The suite takes its server from the options of pytest-postgresql.
exec .venv/bin/pytest --postgresql-detached --postgresql-drop-test-database \
    --postgresql-host="$PGHOST" --postgresql-port="$PGPORT" --postgresql-user="$PGUSER" \
    --postgresql-password="$PGPASSWORD" --postgresql-dbname="$PGDATABASE" "$@"
