"""A stand-in for the report's loop of psql calls: each insert has a new connection."""

import sys

import psycopg

for number in range(1, 11):
    for _ in range(5 if "--mended" in sys.argv else 1):
        try:
            with psycopg.connect(autocommit=True) as connection:
                connection.execute("insert into probes values (%s)", [number])
            print(f"write {number}: ok")
            break
        except psycopg.errors.ReadOnlySqlTransaction as error:
            print(f"write {number}: {error.diag.message_primary}")
