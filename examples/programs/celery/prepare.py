"""Creates the task's table, and enqueues five tasks."""

import psycopg
from tasks import URL, send_invoice

with psycopg.connect(URL) as connection:
    connection.execute("create table invoices (order_number int primary key)")
for order in range(101, 106):
    send_invoice.delay(order)
