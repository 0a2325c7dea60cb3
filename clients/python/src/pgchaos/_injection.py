from datetime import timedelta

from ._client import Client
from ._errors import FaultFailed, NeverFired
from ._records import Run
from ._waiting import comes_true


class Injection:
    """A fault that was armed; or, made with no arguments, the stand-in for one that was not.

    Its methods block, so call them from a coroutine with `asyncio.to_thread`.
    """

    def __init__(self, client: Client | None = None, run: Run | None = None) -> None:
        self._client = client
        self.run = run
        """As last seen, and final once the fault is removed. None without the gate."""

    @property
    def fired(self) -> int:
        return self.run.fired if self.run else 0

    def refresh(self) -> None:
        if self._client and self.run and not self.run.has_ended:
            self.run = self._client.run(self.run)

    def remove(self) -> None:
        """Returns once the fault is rolled back."""
        if self._client and self.run and not self.run.has_ended:
            self.run = self._client.stop(self.run)

    def wait_until_fired(self, timeout: float | timedelta = 30) -> None:
        """Raises NeverFired if the time runs out or the fault ends first."""

        def is_decided() -> bool:
            self.refresh()
            return not self.run or self.run.has_ended or self.fired > 0

        comes_true(is_decided, timeout)
        check(self.run, must_fire=True)


def check(run: Run | None, must_fire: bool) -> None:
    """Raises unless the run did what was asked of it."""
    if not run:
        return
    what = f"{run.name} on {run.target} (run {run.id})"
    if run.state == "interrupted":
        raise FaultFailed(f"the daemon died during {what}")
    if run.errors:
        raise FaultFailed(f"{what} failed: {'; '.join(run.errors)}")
    if must_fire and not run.fired:
        advice = "Check the port and the trigger, or pass must_fire=False."
        lines = [f"{what} never fired, so nothing was tested.", *run.doubts, *run.notes, advice]
        raise NeverFired("\n".join(lines))
    if must_fire and run.doubts:
        raise FaultFailed(f"{what} may not have done its work: {'; '.join(run.doubts)}")
