"""A stand-in for an uploader that resumes a broken COPY, as if the rows that it sent were kept."""

import sys

import psycopg

sent = 0
for _ in range(3):
    try:
        with (
            psycopg.connect() as connection,
            connection.cursor().copy("copy readings from stdin") as copy,
        ):
            while sent < 5000:
                copy.write_row([sent, "x" * 100])
                sent += 1
        break
    except psycopg.OperationalError:
        if "--mended" in sys.argv:
            sent = 0
        print(f"the upload was cut, going on from row {sent}")
