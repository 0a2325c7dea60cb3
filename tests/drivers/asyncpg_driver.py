"""asyncpg, which encrypts into memory with Python's OpenSSL."""

import asyncio
import contextlib
import sys

import asyncpg


async def store(connection, mode, table, number):
    async with connection.transaction() if mode == "explicit" else contextlib.nullcontext():
        await connection.execute(f"insert into {table} values ($1)", number)


async def main(mode, rounds):
    for number in range(int(rounds)):
        connection = await asyncpg.connect()
        for _ in range(7):
            await store(connection, mode, "warmups", number)
        try:
            await store(connection, mode, "notes", number)
            print("ok")
        except (OSError, asyncpg.PostgresConnectionError):
            print("error")
        connection.terminate()


asyncio.run(main(*sys.argv[1:]))
