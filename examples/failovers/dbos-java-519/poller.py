"""A stand-in for DBOS's Java poller: one thread takes a task from each of two queues in turn."""

import itertools
import sys
import time

import psycopg

# The classes of SQLSTATE that are retried out of the caller's sight.
TRANSIENT = ("53",) if "--mended" in sys.argv else ("40", "53")
connection = psycopg.connect(autocommit=True)


def dequeue(queue: str) -> None:
    for attempt in itertools.count(1):
        try:
            connection.execute(f"update {queue} set taken_at = clock_timestamp()")
            return
        except psycopg.Error as error:
            if not (error.sqlstate or "").startswith(TRANSIENT):
                raise
            print(f"attempt {attempt} met {error.sqlstate}, retrying")
            # The original counts these in seconds.
            time.sleep(min(2 ** (attempt - 1), 60) / 1000)


queues = ["busy", "quiet"]
while queues:
    queue = queues.pop(0)
    try:
        dequeue(queue)
    except (psycopg.errors.SerializationFailure, psycopg.errors.DeadlockDetected) as error:
        print(f"the poll loop saw {error.sqlstate}, and moved on")
        queues.append(queue)
        time.sleep(0.02)
