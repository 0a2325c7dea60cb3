from collections.abc import Callable
from contextlib import ExitStack
from typing import Unpack

from ._client import Client
from ._injection import Injection, check
from ._options import ExperimentOptions, FaultOptions
from ._records import Run
from ._waiting import despite_interrupt


class Scope:
    """Remembers the runs that it starts, so as to end those and no others."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self._started: list[tuple[Injection, bool]] = []

    @property
    def injections(self) -> list[Injection]:
        return [injection for injection, _ in self._started]

    def inject(
        self, kind: str, *, must_fire: bool = True, **options: Unpack[FaultOptions]
    ) -> Injection:
        """Returns once the fault is armed."""
        return self._start(lambda: self.client.inject(kind, **options), must_fire)

    def start_experiment(self, name: str, **options: Unpack[ExperimentOptions]) -> Run:
        """Returns once the baseline is over. `client.wait` gives the verdict."""
        run = self._start(lambda: self.client.start_experiment(name, **options), False).run
        assert run
        return run

    def remove(self) -> None:
        """Rolls back every run, newest first, and goes on after a failure."""
        with ExitStack() as stack:
            for injection in self.injections:
                stack.callback(injection.remove)

    def check(self) -> None:
        """Raises FaultFailed if a run, as last seen, did not do what was asked."""
        for injection, must_fire in self._started:
            check(injection.run, must_fire)

    def _start(self, request: Callable[[], Run], must_fire: bool) -> Injection:
        def start() -> Injection:
            injection = Injection(self.client, request())
            self._started.append((injection, must_fire))
            return injection

        # Only the answer has the id, without which the run could not be removed.
        return despite_interrupt(start)
