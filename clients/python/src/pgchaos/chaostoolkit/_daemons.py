"""What this `chaos run` has asked of each daemon. Activities have no other way to share it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any, TypeAlias

from .. import Client, Run, Scope

Secrets: TypeAlias = Mapping[str, str] | None

scopes: dict[str, Scope] = {}
failures: list[str] = []
"""Chaos Toolkit carries on after a failed action, so a probe has to bring it up again."""


def client_of(url: str | None, secrets: Secrets) -> Client:
    secrets = secrets or {}
    return Client(url, token=secrets.get("token"), ca_file=secrets.get("ca_file"))


@contextmanager
def starting(url: str | None, secrets: Secrets) -> Iterator[Scope]:
    try:
        client = client_of(url, secrets)
        yield scopes.setdefault(client.url, Scope(client))
    except Exception as error:
        failures.append(f"{url or 'the daemon'}: {error}")
        raise


def for_journal(run: Run | None) -> dict[str, Any]:
    assert run
    times = {name: getattr(run, name) for name in ("started", "expires", "ended")}
    return asdict(run) | {name: time and time.isoformat() for name, time in times.items()}
