"""A model provider, as far as HTTP goes: provider.py LOG [CERTIFICATE KEY].

It prints its port, which it has on three loopback addresses, and logs a line for each request.
"""

import select
import socket
import ssl
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HOSTS = ["127.0.0.1", "127.0.0.2", "::1"]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_POST(self) -> None:
        with open(sys.argv[1], "a") as log:
            print(self.requestline, file=log)
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        size = self.headers.get("Transfer-Encoding") == "chunked"
        while size:
            size = int(self.rfile.readline(), 16)
            self.rfile.read(size + 2)
        self.send_response(200)
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"{}")

    do_GET = do_POST

    def do_CONNECT(self) -> None:
        """Tunnels to that port of this host, whatever host is asked for."""
        with socket.create_connection((HOSTS[0], int(self.path.rpartition(":")[2]))) as server:
            self.connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {server: self.connection, self.connection: server}
            while (ready := select.select(other, [], [])[0][0]) and (data := ready.recv(65536)):
                other[ready].sendall(data)
        self.close_connection = True


def listen(host: str, port: int) -> ThreadingHTTPServer:
    ThreadingHTTPServer.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
    server = ThreadingHTTPServer((host, port), Handler, bind_and_activate=False)
    # The server's own way to bind looks up its name, which could send a query to DNS.
    server.socket.bind((host, port))
    server.socket.listen(128)
    if len(sys.argv) > 2:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*sys.argv[2:])
        server.socket = context.wrap_socket(
            server.socket, server_side=True, do_handshake_on_connect=False
        )
    return server


def listen_on_all() -> list[ThreadingHTTPServer]:
    """The port that is free on the first address may be taken on another."""
    for _ in range(10):
        first = listen(HOSTS[0], 0)
        try:
            return [first] + [listen(host, first.socket.getsockname()[1]) for host in HOSTS[1:]]
        except OSError as error:
            print(error, file=sys.stderr)
    sys.exit("no port is free on every address")


servers = listen_on_all()
for server in servers:
    threading.Thread(target=server.serve_forever).start()
print(servers[0].socket.getsockname()[1], flush=True)
