"""Creates the tables, and enqueues six tasks."""

import os

import django
from django.core.management import call_command
from django.db import connection


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "settings")
    django.setup()
    # It imports models, which need the setup above.
    from django_q.tasks import async_task

    call_command("migrate")
    with connection.cursor() as cursor:
        cursor.execute("create table invoices (order_number int primary key)")
    for order in range(101, 107):
        async_task("tasks.send_invoice", order)


main()
