import json
import math
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from http.client import HTTPResponse
from typing import Any, TypeVar, Unpack
from urllib.parse import quote

from ._errors import Unreachable
from ._gate import require_enabled
from ._options import ExperimentOptions, FaultOptions, seconds, to_body
from ._records import Experiment, Metrics, Run, Status
from ._transport import Transport

T = TypeVar("T")

_DEFAULT_SOCKET = "/run/pgchaos.sock"
_LONGEST_POLL = 30.0


class Client:
    """The daemon's routes. Each call blocks until it has taken effect; threads may share a client.

    What is not given comes from PGCHAOS_URL (or PGCHAOS_SOCKET), PGCHAOS_TOKEN and PGCHAOS_CA_FILE.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        token: str | None = None,
        ca_file: str | os.PathLike[str] | None = None,
        timeout: float | timedelta = 60,
    ) -> None:
        variable = os.environ.get
        socket = variable("PGCHAOS_SOCKET") or _DEFAULT_SOCKET
        self.url = url or variable("PGCHAOS_URL") or f"unix:{socket}"
        token = variable("PGCHAOS_TOKEN", "") if token is None else token
        trusted = os.fspath(ca_file or variable("PGCHAOS_CA_FILE", "")) or None
        self._transport = Transport(self.url, token.strip(), trusted, seconds(timeout))

    def __repr__(self) -> str:
        return f"Client({self.url!r})"

    def status(self) -> Status:
        return self._call(Status.from_json, "GET", "status")

    def inject(self, kind: str, **options: Unpack[FaultOptions]) -> Run:
        """Arms a fault, by default on this process. It stays until `stop` or its expiry."""
        require_enabled()
        body = to_body({"kind": kind, **options})
        if "duration" in body:
            body["for"] = body.pop("duration")
        if not body.keys() & {"target", "listener"}:
            body["target"] = self._this_process()
        port = os.environ.get("PGPORT", "")
        if port.isdecimal() and self._transport.is_local():
            body.setdefault("port", int(port))
        return self._call(Run.from_json, "POST", "injections", body)

    def start_experiment(self, name: str, **options: Unpack[ExperimentOptions]) -> Run:
        """Returns once the baseline is over. Without `target`, the experiment's own stands."""
        require_enabled()
        body = to_body({"name": name, **options})
        return self._call(Run.from_json, "POST", "experiments/predefined", body, wait=None)

    def experiments(self) -> list[Experiment]:
        return self._call(_each(Experiment.from_json), "GET", "experiments")

    def active(self) -> list[Run]:
        """The runs that are starting or armed, whoever made them."""
        return self._call(_each(Run.from_json), "GET", "injections")

    def runs(self) -> list[Run]:
        """Newest first."""
        return self._call(_each(Run.from_json), "GET", "runs")

    def run(self, run: Run | str) -> Run:
        return self._call(Run.from_json, "GET", f"runs/{_id(run)}")

    def wait(self, run: Run | str, timeout: float | timedelta = math.inf) -> Run:
        """Returns the run once it has ended, or raises TimeoutError and leaves it running."""
        deadline = time.monotonic() + seconds(timeout)
        while True:
            poll = min(max(deadline - time.monotonic(), 0.001), _LONGEST_POLL)
            path = f"runs/{_id(run)}?wait={math.ceil(poll * 1000)}ms"
            latest = self._call(Run.from_json, "GET", path, wait=poll)
            if latest.has_ended:
                return latest
            if time.monotonic() >= deadline:
                raise TimeoutError(f"run {latest.id} is still {latest.state}")

    def stop(self, run: Run | str) -> Run:
        """Returns once the run is rolled back. Stopping one that has ended is no error."""
        return self._call(Run.from_json, "DELETE", f"runs/{_id(run)}")

    def reset(self) -> list[str]:
        """Stops other people's runs too, and returns the ids of all that it stopped."""
        return self._call(lambda answer: list(answer["stopped"]), "POST", "reset")

    def file(self, run: Run | str, name: str) -> bytes:
        """One of the run's `files`."""
        return self._read("GET", f"runs/{_id(run)}/{quote(name, safe='')}")

    def metrics(self) -> Metrics:
        return self._call(Metrics.from_json, "GET", "metrics")

    @contextmanager
    def events(self, run: Run | str | None = None) -> Iterator[Iterator[dict[str, Any]]]:
        """Subscribes on entry, and gives the history records of one run or of all."""
        path = "events" if run is None else f"events?run={_id(run)}"
        with self._transport.request("GET", path, wait=None) as stream:
            yield self._records(stream)

    def _records(self, stream: HTTPResponse) -> Iterator[dict[str, Any]]:
        with self._transport.reaching():
            for line in stream:
                if line.startswith(b"data:"):
                    yield json.loads(line.removeprefix(b"data:"))

    def _this_process(self) -> dict[str, int]:
        if not self._transport.is_local():
            raise ValueError(
                f"give a target: the daemon at {self.url} is on another host, where this "
                "process's PID is somebody else's"
            )
        return {"pid": os.getpid()}

    def _read(
        self, method: str, path: str, body: Mapping[str, Any] | None = None, wait: float | None = 0
    ) -> bytes:
        with (
            self._transport.request(method, path, body, wait) as answer,
            self._transport.reaching(),
        ):
            return answer.read()

    def _call(
        self,
        parse: Callable[[Any], T],
        method: str,
        path: str,
        body: Mapping[str, Any] | None = None,
        wait: float | None = 0,
    ) -> T:
        content = self._read(method, path, body, wait)
        try:
            return parse(json.loads(content))
        except (ValueError, LookupError, TypeError) as error:
            raise Unreachable(f"{self.url} is no pgchaos daemon: {content[:200]!r}") from error


def _id(run: Run | str) -> str:
    return quote(run.id if isinstance(run, Run) else run, safe="")


def _each(parse: Callable[[Any], T]) -> Callable[[Any], list[T]]:
    return lambda answer: [parse(item) for item in answer]
