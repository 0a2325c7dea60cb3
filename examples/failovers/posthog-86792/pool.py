"""A stand-in for PostHog's writer: its pool tests each connection before handing it out."""

import sys
from collections import deque

import psycopg

pool = deque(psycopg.connect(autocommit=True) for _ in range(2))


def is_usable(connection: psycopg.Connection) -> bool:
    if "--mended" in sys.argv:
        return connection.execute("show transaction_read_only").fetchone() == ("off",)
    return connection.execute("select 1").fetchone() == (1,)


for number in range(1, 11):
    connection = pool.popleft()
    if not is_usable(connection):
        print("replaced a connection")
        connection.close()
        connection = psycopg.connect(autocommit=True)
    try:
        connection.execute("insert into definitions values (%s)", [number])
    except psycopg.Error as error:
        print(f"dropped write {number} after a good ping: {error.sqlstate} {error}")
    pool.append(connection)
