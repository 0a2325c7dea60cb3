#!/bin/sh
set -e
.venv/bin/python manage.py migrate
.venv/bin/python manage.py loaddata seed
