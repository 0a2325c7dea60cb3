"""HTTP to one daemon, a connection for each request, so that threads and forks share nothing."""

import ipaddress
import json
import os
import socket
import ssl
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import Any
from urllib.parse import urlsplit

from ._errors import Disabled, Error, Refused, Unreachable


class _UnixConnection(HTTPConnection):
    def __init__(self, path: str, timeout: float) -> None:
        super().__init__("localhost", timeout=timeout)
        self._path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(self.timeout)
        self.sock.connect(self._path)


class Transport:
    def __init__(self, url: str, token: str, ca_file: str | None, timeout: float) -> None:
        self.url = url
        self._timeout = timeout
        self._parts = urlsplit(url)
        self._socket = url.removeprefix("unix:") if url.startswith("unix:") else None
        self._headers = {"Content-Type": "application/json"}
        self._tls: ssl.SSLContext | None = None
        if self._socket:
            return
        if "@" in self._parts.netloc:
            raise ValueError("the daemon's URL takes no login: give the token by itself")
        if self._parts.scheme not in ("http", "https") or not self._parts.hostname:
            raise ValueError(f"expected unix:PATH, http://HOST:PORT or https://HOST:PORT: {url!r}")
        if self._parts.scheme == "http" and not self.is_local():
            raise ValueError(f"{url} would carry the token in the clear: use https")
        if not (token.isascii() and token.isprintable()):
            raise ValueError("the token has a character that a header cannot carry")
        if token:
            self._headers["Authorization"] = f"Bearer {token}"
        if self._parts.scheme == "https":
            try:
                self._tls = ssl.create_default_context(cafile=ca_file)
            except OSError as error:
                raise ValueError(f"cannot use {ca_file} as the CA file: {error}") from error

    @contextmanager
    def request(
        self, method: str, path: str, body: Mapping[str, Any] | None = None, wait: float | None = 0
    ) -> Iterator[HTTPResponse]:
        """`wait` is how much longer than usual the answer may take; None is without bound."""
        prefix = "" if self._socket else self._parts.path.rstrip("/")
        content = None if body is None else json.dumps(body, default=os.fspath).encode()
        with closing(self._connect()) as connection:
            with self.reaching():
                connection.sock.settimeout(None if wait is None else self._timeout + wait)
                connection.request(method, f"{prefix}/api/chaos/{path}", content, self._headers)
                response = connection.getresponse()
                if response.status >= 300:
                    raise self._refusal(response)
            with response:
                yield response

    @contextmanager
    def reaching(self) -> Iterator[None]:
        try:
            yield
        except (OSError, HTTPException) as error:
            denied = self._socket and isinstance(error, PermissionError)
            hint = ". It admits root and the members of its --group" if denied else ""
            raise Unreachable(f"cannot reach the daemon at {self.url}: {error}{hint}") from error

    def _connect(self) -> HTTPConnection:
        host, port = self._parts.hostname or "", self._parts.port
        connection: HTTPConnection
        if self._socket:
            connection = _UnixConnection(self._socket, self._timeout)
        elif self._tls:
            connection = HTTPSConnection(
                host, port or 443, timeout=self._timeout, context=self._tls
            )
        else:
            connection = HTTPConnection(host, port or 80, timeout=self._timeout)
        try:
            with self.reaching():
                connection.connect()
        except BaseException:
            connection.close()
            raise
        return connection

    def is_local(self) -> bool:
        if self._socket:
            return True
        try:
            return ipaddress.ip_address(self._parts.hostname or "").is_loopback
        except ValueError:
            return self._parts.hostname == "localhost"

    def _refusal(self, response: HTTPResponse) -> Error:
        content = response.read()
        try:
            answer = json.loads(content)
            cause, code = answer["error"], answer["code"]
        except (ValueError, LookupError, TypeError):
            return Unreachable(f"{self.url} answered HTTP {response.status}: {content[:200]!r}")
        return Disabled(cause) if code == "disabled" else Refused(cause, code)
