from contextlib import ExitStack
from typing import Any

from .. import FaultFailed, Target
from ._daemons import Secrets, client_of, for_journal, scopes, starting

__all__ = ["inject", "reset", "roll_back", "run_experiment"]


def inject(
    kind: str, target: Target, url: str | None = None, secrets: Secrets = None, **keys: Any
) -> dict[str, Any]:
    """Arms a fault and returns its run. `keys` are the fault's, as in an experiment file."""
    with starting(url, secrets) as scope:
        return for_journal(scope.inject(kind, target=target, **keys).run)


def run_experiment(
    name: str, url: str | None = None, secrets: Secrets = None, **keys: Any
) -> dict[str, Any]:
    """Runs one of the daemon's experiments to its end, and fails unless it held."""
    with starting(url, secrets) as scope:
        run = scope.client.wait(scope.start_experiment(name, **keys))
        if run.verdict != "held":
            causes = ", ".join(run.findings + run.errors + run.doubts) or "see its report"
            raise FaultFailed(f"{name} (run {run.id}) ended {run.verdict or run.state}: {causes}")
        return for_journal(run)


def roll_back() -> list[dict[str, Any]]:
    """Ends what this `chaos run` started, on every daemon, even if one of them is out of reach."""
    with ExitStack() as stack:
        for scope in scopes.values():
            stack.callback(scope.remove)
    return [for_journal(each.run) for scope in scopes.values() for each in scope.injections]


def reset(url: str | None = None, secrets: Secrets = None) -> list[str]:
    """Ends the runs on one daemon, whoever started them, and returns their ids."""
    return client_of(url, secrets).reset()
