"""`cargo xtask test` starts the daemons and the server: see tests/tests/clients/python.rs."""

import os
from collections.abc import Iterator

import psycopg
import pytest

import pgchaos


@pytest.fixture
def client() -> Iterator[pgchaos.Client]:
    """The daemon on the socket, which admits only the caller's own processes."""
    client = pgchaos.Client()
    yield client
    left = client.active()
    client.reset()
    assert left == []


@pytest.fixture
def database() -> Iterator[psycopg.Connection]:
    with psycopg.connect(autocommit=True) as connection:
        yield connection


@pytest.fixture
def disabled_client() -> pgchaos.Client:
    return pgchaos.Client(os.environ["DISABLED_URL"])


@pytest.fixture
def no_gate(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delenv("PGCHAOS_ENABLED")
