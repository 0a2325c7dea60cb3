#!/bin/sh
# yoyo names its driver in the URL's scheme.
exec .venv/bin/yoyo apply --batch --no-config-file \
    --database "postgresql+psycopg://${DATABASE_URL#*://}" migrations
