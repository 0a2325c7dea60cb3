"""A huey app whose storage is Postgres. Its one task sends an invoice."""

import os

import psycopg
from huey import PostgresHuey

URL = os.environ["DATABASE_URL"]

huey = PostgresHuey("invoices", dsn=URL)


@huey.task(retries=3)
def send_invoice(order: int) -> None:
    with psycopg.connect(URL) as connection:
        connection.execute("insert into invoices values (%s) on conflict do nothing", [order])
