#!/bin/sh
# Starts the server as the official image's documentation says that it does, as far as the tests use it.
set -eu
[ "$1" = postgres ] || exec "$@"

if [ "$(id -u)" = 0 ]; then
    mkdir -p "$PGDATA" /var/run/postgresql
    chown -R postgres "$PGDATA" /var/run/postgresql /etc/ssl/private
    exec /usr/bin/setpriv --reuid=postgres --regid=postgres --clear-groups "$0" "$@"
fi

if [ ! -e "$PGDATA/PG_VERSION" ]; then
    echo "${POSTGRES_PASSWORD:-unused}" >/tmp/password
    initdb --no-sync --encoding=UTF8 --auth=trust --pwfile=/tmp/password
    echo "listen_addresses = '*'" >>"$PGDATA/postgresql.conf"
    echo "host all all all ${POSTGRES_HOST_AUTH_METHOD:-scram-sha-256}" >>"$PGDATA/pg_hba.conf"
    for script in /docker-entrypoint-initdb.d/*.sql; do
        [ ! -e "$script" ] || postgres --single -j -c exit_on_error=on postgres <"$script"
    done
fi
exec "$@"
