"""Installs procrastinate's schema in an empty database, and enqueues the tasks."""

import asyncio

from worker import app, work

TASKS = 300


async def main():
    async with app.open_async():
        await app.schema_manager.apply_schema_async()
        await app.connector.execute_query_async("create table effects (task_id bigint not null)")
        await work.batch_defer_async(*[{}] * TASKS)


asyncio.run(main())
