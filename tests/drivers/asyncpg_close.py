"""Times out on a statement, then tells whether close() keeps to its own timeout."""

import asyncio
import contextlib
import os

import asyncpg


async def main():
    connection = await asyncpg.connect()
    with contextlib.suppress(asyncio.TimeoutError):
        await connection.execute("select 'stalled', pg_sleep(60)", timeout=0.5)
    closing = asyncio.create_task(connection.close(timeout=1))
    await asyncio.wait([closing], timeout=6)
    print("returned" if closing.done() else "hung", flush=True)
    # An orderly exit would wait for the task that hangs.
    os._exit(0)


asyncio.run(main())
