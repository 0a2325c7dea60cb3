"""Opens a connection for each of three writes. With --mended, it waits out a 57P03."""

import asyncio
import sys

import asyncpg


async def connect() -> asyncpg.Connection:
    for _ in range(5 if "--mended" in sys.argv else 0):
        try:
            return await asyncpg.connect()
        except asyncpg.CannotConnectNowError as error:
            print(f"trying again after {error.sqlstate}")
            await asyncio.sleep(0.2)
    return await asyncpg.connect()


async def main() -> None:
    for number in range(1, 4):
        connection = await connect()
        await connection.execute("insert into visits values ($1)", number)
        await connection.close()


asyncio.run(main())
