#!/bin/sh
exec .venv/bin/python -m shop.seed
