"""Installs DBOS's schema in an empty database, and enqueues the workflows."""

from dbos import DBOS, SetWorkflowID
from sqlalchemy import text
from worker import QUEUE, engine, launch, work

TASKS = 100

with engine.begin() as connection:
    connection.execute(text("create table effects (task_id text not null)"))

launch("prepare", queues=[])
DBOS.register_queue(QUEUE, worker_concurrency=1, polling_interval_sec=0.1)
for number in range(1, TASKS + 1):
    with SetWorkflowID(str(number)):
        DBOS.enqueue_workflow(QUEUE, work)
DBOS.destroy()
