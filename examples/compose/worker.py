"""Charges one order after another, and tries again when its connection fails."""

import os
import time

import psycopg


def charge(connection, order):
    with connection.transaction():
        # Without this, a commit whose reply was lost is made a second time.
        if os.environ.get("CAREFUL"):
            earlier = connection.execute("select from charges where order_id = %s", [order])
            if earlier.rowcount:
                return
        connection.execute("insert into charges (order_id) values (%s)", [order])


order = None
while True:
    try:
        with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as connection:
            while True:
                order = order or connection.execute("select nextval('orders')").fetchone()[0]
                charge(connection, order)
                order = None
                time.sleep(0.2)
    except psycopg.OperationalError as error:
        print(f"trying again: {error}")
        time.sleep(0.5)
