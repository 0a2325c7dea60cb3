"""Installs pgqueuer's schema in an empty database, and enqueues the tasks."""

import asyncio
import os

import asyncpg
from pgqueuer import Queries

TASKS = 300


async def main():
    connection = await asyncpg.connect(os.environ["DATABASE_URL"])
    queries = Queries.from_asyncpg_connection(connection)
    await queries.install()
    await connection.execute("create table effects (task_id bigint not null)")
    await queries.enqueue(["work"] * TASKS, [None] * TASKS, [0] * TASKS)
    await connection.close()


asyncio.run(main())
