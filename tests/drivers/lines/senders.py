"""Sends statements in each way that a line must be found for. A column by_… names each."""

import asyncio
import os
import threading

import asyncpg
import psycopg
import psycopg2
import psycopg2.extras
import psycopg2.sql
import sqlalchemy
from sqlalchemy.ext.asyncio import create_async_engine

URL = os.environ["DATABASE_URL"]


def with_psycopg():
    with psycopg.connect(URL) as connection:
        connection.execute("select %s as by_psycopg", [-1])
        psycopg.ClientCursor(connection).execute("select %s, %s as by_client", [None, [1.5]])
        connection.cursor().executemany("select %(n)s as by_many", [{"n": 1}, {"n": 2}])
        with connection.pipeline():
            connection.execute("select 1 + 2 as by_plus")
            connection.execute("select 1 - 2 as by_minus")


def with_psycopg2():
    connection = psycopg2.connect(URL, cursor_factory=psycopg2.extras.RealDictCursor)
    with connection, connection.cursor() as cursor:
        cursor.execute("select %s in %s as by_psycopg2", [-1, (1, 2)])
        assert cursor.fetchone() == {"by_psycopg2": False}
        cursor.execute(psycopg2.sql.SQL("select {} as by_composed").format(psycopg2.sql.SQL("1")))
    connection.close()


async def with_asyncpg():
    pool = await asyncpg.create_pool(URL, min_size=2)
    await pool.fetch("select $1::int as by_asyncpg", 1)
    await asyncio.wait_for(pool.execute("select 1 as by_wait_for"), 30)
    await asyncio.gather(first_task(pool), second_task(pool))
    await pool.close()


async def first_task(pool):
    await pool.fetch("select pg_sleep(0.1), 1 as by_two_tasks")


async def second_task(pool):
    await pool.fetch("select pg_sleep(0.1), 2 as by_two_tasks")


async def with_sqlalchemy():
    url = sqlalchemy.make_url(URL).set(drivername="postgresql+asyncpg", query={})
    engine = create_async_engine(url)
    async with engine.begin() as connection:
        await connection.execute(sqlalchemy.text("select 1 as by_sqlalchemy"))
    await engine.dispose()


def with_no_frame_of_ours():
    with psycopg.connect(URL) as connection:
        thread = threading.Thread(target=connection.execute, args=["select 1 as by_nobody"])
        thread.start()
        thread.join()


assert os.environ["OWN_SITECUSTOMIZE"] == "ran"
with_psycopg()
with_psycopg2()
asyncio.run(with_asyncpg())
asyncio.run(with_sqlalchemy())
with_no_frame_of_ours()
