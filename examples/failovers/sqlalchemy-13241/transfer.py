"""Runs a transaction with a pause in it, and again if SQLAlchemy says that the connection died."""

import asyncio

from sqlalchemy import text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import create_async_engine

engine = create_async_engine("postgresql+asyncpg://", pool_pre_ping=True)


async def transfer() -> None:
    async with engine.begin() as connection:
        await connection.execute(text("insert into entries values ('debit')"))
        await asyncio.sleep(0.3)
        await connection.execute(text("insert into entries values ('credit')"))


async def main() -> None:
    try:
        await transfer()
    except DBAPIError as error:
        if not error.connection_invalidated:
            raise
        print(f"invalidated, so trying again: {error.orig}")
        await transfer()
    await engine.dispose()


asyncio.run(main())
