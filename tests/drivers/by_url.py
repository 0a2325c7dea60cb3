"""Connects through DATABASE_URL with each Python driver, and has the server repeat its name."""

import asyncio
import os

import asyncpg
import psycopg
from sqlalchemy import text
from sqlalchemy.ext.asyncio import create_async_engine

URL = os.environ["DATABASE_URL"]


async def main():
    with psycopg.connect(URL) as connection:
        print(connection.execute("select 'psycopg'").fetchone()[0])

    connection = await asyncpg.connect(URL)
    print(await connection.fetchval("select 'asyncpg'"))
    await connection.close()

    engine = create_async_engine(URL.replace("postgresql://", "postgresql+asyncpg://"))
    async with engine.connect() as connection:
        print(await connection.scalar(text("select 'SQLAlchemy'")))
    await engine.dispose()


asyncio.run(main())
