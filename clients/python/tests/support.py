import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

import pgchaos

PATIENCE = 45


def assert_connects() -> None:
    with psycopg.connect() as connection:
        assert connection.execute("select 42").fetchone() == (42,)


def assert_refused() -> None:
    with pytest.raises(psycopg.OperationalError, match="refused"):
        psycopg.connect()


class SlowLine:
    """A way to the real daemon, on which the answer to one kind of request waits to be released."""

    def __init__(self, listener: socket.socket, method: str) -> None:
        self.client = pgchaos.Client(f"unix:{listener.getsockname()}")
        self.is_holding = threading.Event()
        self.release = threading.Event()
        self._daemon = pgchaos.Client().url.removeprefix("unix:")
        self._listener = listener
        self._method = method.encode()

    def serve(self) -> None:
        while True:
            try:
                caller, _ = self._listener.accept()
            except OSError:
                return
            with caller, socket.socket(socket.AF_UNIX) as daemon:
                daemon.connect(self._daemon)
                request = caller.recv(1 << 16)
                while request.startswith(b"POST") and not request.endswith(b"}"):
                    request += caller.recv(1 << 16)
                daemon.sendall(request.replace(b"\r\n", b"\r\nConnection: close\r\n", 1))
                with daemon.makefile("rb") as stream:
                    answer = stream.read()
                if request.startswith(self._method):
                    self.is_holding.set()
                    self.release.wait(PATIENCE)
                caller.sendall(answer)


@contextmanager
def slow_line(folder: Path, method: str) -> Iterator[SlowLine]:
    with socket.create_server(str(folder / "line"), family=socket.AF_UNIX) as listener:
        line = SlowLine(listener, method)
        server = threading.Thread(target=line.serve)
        server.start()
        try:
            yield line
        finally:
            line.release.set()
            listener.shutdown(socket.SHUT_RDWR)
            server.join()
