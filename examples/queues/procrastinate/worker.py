"""A procrastinate worker. Its one task leaves a row in `effects` each time it runs."""

import asyncio
import os

import procrastinate

app = procrastinate.App(
    connector=procrastinate.PsycopgConnector(conninfo=os.environ["DATABASE_URL"])
)


@app.task(name="work", pass_context=True)
async def work(context):
    await asyncio.sleep(0.05)
    await app.connector.execute_query_async(
        "insert into effects (task_id) values (%(id)s)", id=context.job.id
    )


if __name__ == "__main__":
    app.run_worker(fetch_job_polling_interval=0.5)
