from dataclasses import asdict
from typing import Any

from .. import Disabled, FaultFailed
from .._gate import require_enabled
from .._waiting import comes_true
from ._daemons import Secrets, client_of, failures, scopes

__all__ = ["active_runs", "agents_healthy", "faults_fired", "is_enabled", "metrics"]


def is_enabled(url: str | None = None, secrets: Secrets = None) -> bool:
    """True if this process and the daemon may both inject. Otherwise it fails with the cause."""
    require_enabled()
    status = client_of(url, secrets).status()
    if not status.enabled:
        raise Disabled(status.reason or "the daemon is disabled")
    return True


def faults_fired(within: float = 30) -> bool:
    """True if every action so far, on any daemon, has worked and its fault has fired.

    Waits `within` seconds for each fault, and otherwise fails with the cause.
    """
    if failures:
        raise FaultFailed("; ".join(failures))
    for scope in list(scopes.values()):
        for injection in scope.injections:
            injection.wait_until_fired(float(within))
    return True


def agents_healthy(url: str | None = None, secrets: Secrets = None, within: float = 30) -> bool:
    """Whether, within so many seconds, every agent of the daemon's active runs is healthy."""
    client = client_of(url, secrets)

    def all_healthy() -> bool:
        agents = client.status().agents
        return agents.unhealthy == agents.unknown == 0

    return comes_true(all_healthy, float(within))


def active_runs(url: str | None = None, secrets: Secrets = None) -> int:
    """How many runs are active on the daemon, whoever started them."""
    return client_of(url, secrets).status().active


def metrics(url: str | None = None, secrets: Secrets = None) -> dict[str, Any]:
    """The daemon's totals, for the journal or a `jsonpath` tolerance."""
    return asdict(client_of(url, secrets).metrics())
