#!/bin/sh
# npm installs the Go binary for this host alone.
exec node_modules/@dbmate/linux-*/bin/dbmate --no-dump-schema migrate
