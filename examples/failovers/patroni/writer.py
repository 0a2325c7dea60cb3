"""A stand-in for a client of a Patroni cluster: it reports each commit, and reconnects."""

import json
import sys
import time

import psycopg

number = 1
for _ in range(150):
    try:
        with psycopg.connect(autocommit=True) as connection:
            while number <= 35:
                connection.execute(
                    "insert into orders values (%s) on conflict do nothing", [number]
                )
                print(json.dumps({"event": "write_committed", "task_id": number}))
                number += 1
                time.sleep(0.05)
        sys.exit()
    except psycopg.OperationalError:
        time.sleep(0.2)
sys.exit("the server never came back")
