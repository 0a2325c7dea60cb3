"""A Celery app whose broker is Postgres, through SQLAlchemy. Its one task sends an invoice."""

import os

import psycopg
from celery import Celery

URL = os.environ["DATABASE_URL"]

app = Celery(broker="sqla+postgresql+psycopg://" + URL.partition("://")[2])
# What Celery advises for a task that must not be lost.
app.conf.task_acks_late = True


@app.task(autoretry_for=[psycopg.OperationalError], default_retry_delay=0)
def send_invoice(order):
    with psycopg.connect(URL) as connection:
        connection.execute("insert into invoices values (%s) on conflict do nothing", [order])
