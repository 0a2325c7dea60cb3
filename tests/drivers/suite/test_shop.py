import asyncio
import pathlib
import unittest
import unittest.mock

import psycopg
import pytest
import shop

TABLES = "through translated answered swallowed retried declined shared wrapped flaky decorated"


@pytest.fixture(autouse=True)
def own():
    with shop.connect() as connection:
        for table in TABLES.split():
            connection.execute(f"create table {table} (n int)")
        connection.execute("create table conflicting (n int unique)")
        # The first occurrence of this statement is the fixture's.
        shop.retried()
        connection.execute("truncate retried")
        yield connection
    shop.connect().execute("drop schema public cascade; create schema public")


def test_through():
    shop.through()


def test_translated():
    asyncio.run(asyncio.to_thread(shop.translated))


def test_answered():
    assert shop.answered().status_code != 503


class Swallowed(unittest.TestCase):
    def setUp(self):
        shop.swallowed()

    def test_it(self):
        shop.swallowed()
        self.assertEqual(shop.count("swallowed"), 2)


def test_a_retry_without_looking():
    shop.retried()


def test_retried(own):
    own.execute("insert into retried values (1)")
    shop.retried()
    assert own.execute("select count(*) from retried").fetchone() == (2,)


def test_conflicting():
    shop.conflicting()


@pytest.fixture
def counted():
    yield
    assert shop.count("declined") == 1


def test_declined(counted):
    with unittest.mock.patch("json.dumps"), unittest.mock.patch("time.monotonic_ns"):
        response = shop.declined()
    assert response.status_code == 502


def test_shared(own):
    shop.shared(own)
    assert own.execute("select count(*) from shared").fetchone() == (1,)


def test_decorated():
    shop.decorated(shop.connect())()


def test_wrapped():
    with psycopg.connect() as connection, connection.transaction(force_rollback=True):
        shop.wrapped(connection)


def test_broken():
    shop.through()
    assert shop.count("through") == 7


def test_flaky():
    """It passes in the recording, and then fails whenever it is run."""
    shop.flaky()
    pathlib.Path("has-run").touch(exist_ok=False)
