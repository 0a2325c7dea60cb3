"""The fixtures, which pytest finds through the package's entry point."""

from collections.abc import Iterator

import pytest

from ._client import Client
from ._gate import CLOSED, enabled
from ._scope import Scope


@pytest.fixture
def chaos_client() -> Client:
    """The daemon that `chaos` uses. Override it to use another than the environment names."""
    return Client()


@pytest.fixture
def chaos(chaos_client: Client) -> Iterator[Scope]:
    """Injects faults, and removes them after the test. Skips it without PGCHAOS_ENABLED=true."""
    if not enabled():
        pytest.skip(CLOSED)
    scope = Scope(chaos_client)
    yield scope
    scope.remove()
    scope.check()
