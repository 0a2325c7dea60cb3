"""psycopg 3, whose wheel bundles an OpenSSL of its own."""

import sys

import psycopg


def store(connection, table, number):
    connection.execute(f"insert into {table} values (%s)", [number], prepare=number % 2 == 1)
    connection.commit()


def main(mode, rounds):
    for number in range(int(rounds)):
        connection = psycopg.connect(autocommit=mode == "autocommit")
        for _ in range(7):
            store(connection, "warmups", number)
        try:
            store(connection, "notes", number)
            print("ok")
        except psycopg.OperationalError:
            print("error")
        connection.close()


main(*sys.argv[1:])
