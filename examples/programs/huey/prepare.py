"""Creates the task's table, and enqueues six tasks."""

import psycopg
from tasks import URL, send_invoice

with psycopg.connect(URL) as connection:
    connection.execute("create table invoices (order_number int primary key)")
for order in range(101, 107):
    send_invoice(order)
