"""POST /NAME/N adds N to the table NAME. Each name meets a lost connection in its own way."""

import contextlib
import http.server
import sys

import psycopg

kept = psycopg.connect(autocommit=True)


def connect():
    return psycopg.connect(autocommit=True)


def loud(number):
    connect().execute("insert into loud values (%s)", [number])


def silent(number):
    with contextlib.suppress(psycopg.OperationalError):
        connect().execute("insert into silent values (%s)", [number])


def mixed(number):
    """It fails once, and then says yes to everything."""
    if not kept.closed:
        kept.execute("insert into mixed values (%s)", [number])


def remove(number):
    connect().execute("delete from loud where ctid = (select max(ctid) from loud)")


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(200)

    def do_POST(self):
        _, name, number = self.path.split("/")
        try:
            {"loud": loud, "silent": silent, "mixed": mixed, "remove": remove}[name](int(number))
        except (psycopg.OperationalError, KeyError):
            return self.answer(500)
        self.answer(201)

    def answer(self, status):
        self.send_response(status)
        self.end_headers()


http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
