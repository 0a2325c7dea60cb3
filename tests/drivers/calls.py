"""Sends requests in every shape on one connection: calls.py URL. Each hides the word "secret"."""

import asyncio
import http.client
import socket
import ssl
import sys
from urllib.parse import urlsplit

url = urlsplit(sys.argv[1])
context = ssl._create_unverified_context() if url.scheme == "https" else None
# Twice the kernel's ring. A reader that loses its place takes the lines for requests.
LARGE = b"POST /secret HTTP/1.1\r\n\r\n".ljust(32, b"\n") * (1 << 20)


def post(path: str, body: object = b"secret", **headers: str) -> None:
    connection.request("POST", path, body, {"Authorization": "secret", **headers})
    connection.getresponse().read()


def await_replies(count: int) -> None:
    replies = b""
    while replies.count(b"{}") < count:
        replies += connection.sock.recv(4096) or sys.exit("the server closed the connection")


async def post_from_asyncio() -> None:
    reader, writer = await asyncio.open_connection(url.hostname, url.port, ssl=context)
    writer.write(b"POST /asyncio HTTP/1.1\r\n\r\n")
    await reader.readuntil(b"{}")


connection = http.client.HTTPConnection(url.hostname, url.port)
connection.connect()
connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
if context:
    connection.sock = context.wrap_socket(connection.sock)
post("/first?secret")
post("/keyed", **{"Idempotency-Key": "secret"})
post("/large", LARGE)
post("/chunked", (LARGE[:size] for size in [1, 70_000, 32] * 50))
connection.sock.sendall(b"POST /pipelined HTTP/1.1\r\n\r\n" * 2 + b"GET /safe HTTP/1.1\r\n\r\n")
await_replies(3)
for byte in b"POST /split HTTP/1.1\r\nContent-Length: 6\r\n\r\nsecret":
    connection.sock.sendall(bytes([byte]))
await_replies(1)
asyncio.run(post_from_asyncio())
