"""A pgqueuer worker. Its one task leaves a row in `effects` each time it runs."""

import asyncio
import os
from datetime import timedelta

import asyncpg
from pgqueuer import PgQueuer


async def main():
    pool = await asyncpg.create_pool(os.environ["DATABASE_URL"], min_size=2, max_size=4)
    queuer = PgQueuer.from_asyncpg_pool(pool)

    @queuer.entrypoint("work")
    async def work(job):
        await asyncio.sleep(0.05)
        await pool.execute("insert into effects (task_id) values ($1)", job.id)

    await queuer.run(dequeue_timeout=timedelta(seconds=0.5), batch_size=1, max_concurrent_tasks=2)


asyncio.run(main())
