from django.db import connection


def send_invoice(order: int) -> None:
    with connection.cursor() as cursor:
        cursor.execute("insert into invoices values (%s) on conflict do nothing", [order])
