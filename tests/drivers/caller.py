"""An agent that calls HTTP servers, Redis and Postgres, and keeps its connections open.

Each line of stdin, `URL BODY_BYTES TIMEOUT`, is a call, whose outcome is printed: an HTTP status,
`ok`, or the exception's name. With --loop it makes the same calls by itself.
"""

import argparse
import http.client
import socket
import ssl
import struct
import sys
import time
from urllib.parse import urlsplit

LIFETIME = 120
QUERY = b"Q\0\0\0\x0dselect 1\0"
READY = b"Z\0\0\0\x05I"
LOGIN = struct.pack(">I", 3 << 16) + b"user\0postgres\0\0"
SSL_REQUEST = struct.pack(">II", 8, 80877103)
TLS = ssl._create_unverified_context()

pool: dict[str, http.client.HTTPConnection] = {}


def connect(url: str, timeout: float) -> http.client.HTTPConnection:
    parts = urlsplit(url)
    if parts.scheme == "https":
        connection = http.client.HTTPSConnection(parts.netloc, timeout=timeout, context=TLS)
    else:
        connection = http.client.HTTPConnection(parts.netloc, timeout=timeout)
    connection.connect()
    if parts.scheme == "postgres+tls":
        exchange(connection.sock, SSL_REQUEST, b"S")
        connection.sock = TLS.wrap_socket(connection.sock)
    if parts.scheme.startswith("postgres"):
        exchange(connection.sock, struct.pack(">I", len(LOGIN) + 4) + LOGIN, READY)
    return connection


def exchange(sock: socket.socket, request: bytes, end: bytes) -> str:
    sock.sendall(request)
    reply = b""
    while not reply.endswith(end):
        if not (received := sock.recv(4096)):
            raise EOFError
        reply += received
    return "ok"


def ask(connection: http.client.HTTPConnection, url: str, size: int) -> str:
    if url.startswith("redis:"):
        return exchange(connection.sock, b"*2\r\n$4\r\nINCR\r\n$5\r\ncalls\r\n", b"\r\n")
    if url.startswith("postgres"):
        return exchange(connection.sock, QUERY, READY)
    path = urlsplit(url)._replace(scheme="", netloc="").geturl()
    connection.request("POST", path or "/v1/messages", b"x" * size)
    response = connection.getresponse()
    response.read()
    return str(response.status)


def call(url: str, size: int, timeout: float) -> str:
    """A URL that ends in /once gets a connection for this call alone."""
    connection = pool.pop(url, None)
    try:
        connection = connection or connect(url, timeout)
        connection.sock.settimeout(timeout)
        outcome = ask(connection, url, size)
        if connection.sock and not url.endswith("/once"):
            pool[url], connection = connection, None
        return outcome
    except (OSError, EOFError, http.client.HTTPException) as error:
        return type(error).__name__
    finally:
        if connection:
            connection.close()


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--loop", nargs="+", metavar="URL")
    parser.add_argument("--pause", type=float, default=0.05, help="after a round that succeeded")
    parser.add_argument("--backoff", type=float, default=0.1, help="after one that did not")
    parser.add_argument("--timeout", type=float, default=30)
    flags = parser.parse_args()
    if not flags.loop:
        for url, size, timeout in map(str.split, sys.stdin):
            print(call(url, int(size), float(timeout)), flush=True)
        return
    ends = time.monotonic() + LIFETIME
    while time.monotonic() < ends:
        outcomes = {call(url, 100, flags.timeout) for url in flags.loop}
        time.sleep(flags.pause if outcomes <= {"ok", "200"} else flags.backoff)


main()
