"""A DBOS executor. Its one workflow has a step that leaves a row in `effects` each time it runs."""

import os
import signal
import time

from dbos import DBOS
from sqlalchemy import create_engine, make_url, text

URL = os.environ["DATABASE_URL"]
QUEUE = "work"

engine = create_engine(make_url(URL).set(drivername="postgresql+psycopg"))


@DBOS.step()
def take_effect():
    time.sleep(0.05)
    with engine.begin() as connection:
        insert = text("insert into effects (task_id) values (:id)")
        connection.execute(insert, {"id": DBOS.workflow_id})


@DBOS.workflow(name="work")
def work():
    take_effect()


def launch(executor, queues):
    config = {
        "name": "example",
        "application_version": "1",
        "system_database_url": URL,
        "executor_id": executor,
        "enable_otlp": False,
    }
    DBOS(config=config)
    DBOS.listen_queues(queues)
    DBOS.launch()


if __name__ == "__main__":
    # An executor that starts takes over what was running under its id, so each needs its own.
    launch(os.environ["PGCHAOS_AGENT"], [QUEUE])
    signal.pause()
