"""Takes one step for each line, with psycopg or asyncpg: console.py DRIVER. README.md has the steps."""

import asyncio
import sys

import asyncpg
import psycopg

ROW = b"1\n"


class Psycopg:
    async def connect(self):
        self.connection = psycopg.connect(autocommit=True, prepare_threshold=0)

    async def query(self, sql, *values):
        cursor = self.connection.execute(sql.replace("$1", "%s"), values or None)
        return cursor.fetchone() if cursor.description else None

    async def copy(self, rows):
        with self.connection.cursor().copy("copy notes from stdin") as copy:
            copy.write(ROW * rows)


class Asyncpg:
    async def connect(self):
        self.connection = await asyncpg.connect()

    async def query(self, sql, *values):
        return await self.connection.fetchrow(sql, *values)

    async def copy(self, rows):
        async def data():
            # asyncpg sends at once, and under TLS the data could outrun the server's reading of the COPY.
            other = await asyncpg.connect()
            while not await other.fetchval("select count(*) from pg_stat_progress_copy"):
                pass
            await other.close()
            yield ROW * rows

        await self.connection.copy_to_table("notes", source=data())


async def step(driver, line):
    match line.split():
        case ["connect"]:
            return await driver.connect()
        case ["copy", rows]:
            return await driver.copy(int(rows))
        case ["upload", size]:
            return await driver.query("insert into notes select length($1::text)", "x" * int(size))
    return await driver.query(line)


async def main(name):
    driver = {"psycopg": Psycopg, "asyncpg": Asyncpg}[name]()
    while line := await asyncio.to_thread(sys.stdin.readline):
        try:
            row = await step(driver, line.strip())
            outcome = f"ok {row[0]}" if row else "ok"
        except (OSError, psycopg.Error, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
            code = getattr(error, "sqlstate", None) or "08"
            outcome = f"{'lost' if code.startswith('08') else code} {error}"
        print(" ".join(outcome.split()), flush=True)


asyncio.run(main(*sys.argv[1:]))
