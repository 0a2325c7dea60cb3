"""Writes down each statement just before a driver sends it: when, on which connection, from where."""

from __future__ import annotations

import _socket
import linecache
import os
import re
import time
from types import CodeType
from typing import Any, Callable

from . import FOLDER, frames
from .unmocked import real

LONGEST_SQL = 2000
# A Unix socket has no port. pgchaos knows it by this plus its inode.
UNIX_COOKIE = 1 << 40
# Only the words are needed, to find the statement again among those that the kernel saw.
VALUES = re.compile(
    r"'[^']*'?|\$(\w*)\$.*?(?:\$\1\$|\Z)|%(?:\([^)]*\))?[sbt]|\$?\b\d+\b", re.DOTALL
)
COMMENTS = r"/\*.*?(?:\*/|\Z)|--[^\n]*"
MASKED = re.compile(f"{VALUES.pattern}|(?P<comment>{COMMENTS})", re.DOTALL)
PLAIN_READ = re.compile(r'\s*select\b.*\bfrom\s+[\w".]+(?![\w".]|\s*\()', re.DOTALL | re.IGNORECASE)


def port_of(descriptor: int) -> int:
    # The type says "not blocking", or a default timeout would change the driver's socket.
    borrowed = _socket.socket(type=_socket.SOCK_STREAM | _socket.SOCK_NONBLOCK, fileno=descriptor)
    try:
        address = borrowed.getsockname()
        if isinstance(address, tuple):
            return int(address[1])
        return UNIX_COOKIE + int(real.fstat(descriptor).st_ino)
    finally:
        borrowed.detach()


def announce(sql: object, port: Callable[[], int]) -> None:
    """`port` gives the connection's own, or 0 if the statement may be sent later than others."""
    try:
        write(sql, port())
    except Exception:  # noqa: BLE001
        # Such as a closed connection, which the driver must report in its own words.
        return


def write(sql: Any, port: int) -> None:
    start = sql[: LONGEST_SQL + 1]
    text = start if isinstance(start, str) else bytes(start).decode(errors="replace")
    text = MASKED.sub(lambda it: " " if it["comment"] else "$1", text)
    text += " ..." if len(start) > LONGEST_SQL else ""
    every = frames.current()
    own, test = frames.below_the_test(every)
    is_the_tests = frames.is_fixture(every) or bool(test and (not own or is_assertion(test, text)))
    stack = [(real.abspath(it.code.co_filename), it.line, *names_of(it.code)) for it in own]
    line = f"{real.clock(time.CLOCK_MONOTONIC)} {port} {real.dumps([text, is_the_tests, stack])}\n"
    # Opened each time, since a program may close the descriptors that it does not know.
    descriptor = real.open(f"{FOLDER}/statements", os.O_WRONLY | os.O_APPEND)
    try:
        real.write(descriptor, line.encode())
    finally:
        real.close(descriptor)


def names_of(code: CodeType) -> tuple[str, str | None]:
    """The function's own, and those of the classes and functions around it, from Python 3.11 on."""
    around = getattr(code, "co_qualname", "").split(".")[:-1]
    return code.co_name, ".".join(it for it in around if not it.startswith("<")) or None


def is_assertion(test: frames.Frame, sql: str) -> bool:
    """An assertion may read through the program's own functions."""
    line = linecache.getline(test.code.co_filename, test.line).lstrip()
    return line.startswith(("assert ", "self.assert")) and bool(PLAIN_READ.match(sql))
