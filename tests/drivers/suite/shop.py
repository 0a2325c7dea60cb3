"""Each function meets a lost connection in its own way, and writes the table of its name."""

import contextlib
import dataclasses

import psycopg


class Unavailable(Exception):
    pass


@dataclasses.dataclass
class Response:
    status_code: int


def connect():
    return psycopg.connect(autocommit=True)


def through():
    connect().execute("insert into through values (1)")


def translated():
    try:
        connect().execute("insert into translated values (1)")
    except psycopg.OperationalError:
        raise Unavailable from None


def answered():
    try:
        connect().execute("insert into answered values (1)")
    except psycopg.OperationalError:
        return Response(503)
    return Response(201)


def swallowed():
    with contextlib.suppress(psycopg.OperationalError):
        connect().execute("insert into swallowed values (1)")


def retried(tries=2):
    for _ in range(tries):
        with contextlib.suppress(psycopg.OperationalError):
            return connect().execute("insert into retried values (1)")


def conflicting():
    try:
        connect().execute("insert into conflicting values (1)")
    except psycopg.OperationalError:
        connect().execute("insert into conflicting values (1)")


def declined():
    """It records the attempt, and then fails as it always does."""
    for _ in range(2):
        with contextlib.suppress(psycopg.OperationalError):
            connect().execute("insert into declined values (1)")
            return Response(502)


def shared(connection):
    with contextlib.suppress(psycopg.OperationalError):
        connection.execute("insert into shared values (1)")


def decorated(connection):
    """As under `@transaction.atomic`, no frame of this file's is there when it commits."""

    def write():
        connection.execute("insert into decorated values (1)")

    return connection.transaction()(write)


def wrapped(connection):
    connection.execute("insert into wrapped values (1)")


def flaky():
    with contextlib.suppress(psycopg.OperationalError):
        connect().execute("insert into flaky values (1)")


def count(table):
    return connect().execute(f"select count(*) from {table}").fetchone()[0]
