"""A script with DDL beside its writes, and with batches of three sizes. It stops at any error."""

import os

import psycopg

with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as connection:
    connection.execute("create table items (n int); insert into items select 0")
    print("created")
    for size in (1, 2, 3):
        rows, items = ", ".join(["(%s)"] * size), ", ".join(["%s"] * size)
        with connection.transaction():
            connection.execute(f"alter table items alter n set default {size}")
            connection.execute(f"insert into items values {rows}", [size] * size)
            connection.execute(f"delete from items where n in ({items})", [0] * size)
        print(size)
