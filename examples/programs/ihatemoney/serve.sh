#!/bin/sh
export IHATEMONEY_SETTINGS_FILE_PATH="$PWD/settings.py"
exec .venv/bin/gunicorn --bind "127.0.0.1:$PORT" --no-control-socket \
    ihatemoney.wsgi:application
