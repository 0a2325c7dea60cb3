"""What a request can hold. The daemon judges the values, so its errors are the only ones."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal, TypeAlias, TypedDict

Duration: TypeAlias = str | float | timedelta
"""Text such as "500ms", a number of seconds, or a timedelta."""


class Target(TypedDict, total=False):
    """One way to name processes, and optionally the share of them to hit."""

    # generated from the table of keys: target
    cgroup: str | Sequence[str]
    pid: int | Sequence[int]
    process: str | Sequence[str]
    unit: str | Sequence[str]
    container: str | Sequence[str]
    compose: str | Sequence[str]
    pod: str | Sequence[str]
    share: int | float | str
    test: str


class _Options(TypedDict, total=False):
    target: Target
    duration: Duration
    port: int
    seed: int
    services: Mapping[str, str | int]


class ExperimentOptions(_Options, total=False):
    """What replaces an experiment's own values."""

    baseline: Duration
    settle: Duration


class FaultOptions(_Options, total=False):
    """A fault's keys as in an experiment file, where `duration` is spelt `for`."""

    # generated from the table of keys: fault
    name: str
    after: str
    at: Duration
    every: Duration
    hold: Duration
    times: int
    skip: int
    probability: float | str
    connections: Literal["all", "existing", "new"]
    service: int | str
    when: str
    sql: str
    statement: str
    min_rows: int
    after_bytes: int | str
    after_request_bytes: int | str
    idle_for: Duration
    method: str
    path: str
    direction: Literal["both", "request", "reply"]
    delay: Duration
    jitter: Duration
    rate: int | str
    percent: float | str
    sqlstate: int | str
    severity: Literal["fatal", "error"]
    status: int
    message: str
    signal: int | str
    listener: int
    cpu: float | str
    limit: int | str
    lag: Duration


_DURATIONS = {
    key
    for options in (ExperimentOptions, FaultOptions)
    for key, annotation in options.__annotations__.items()
    if annotation == Duration
}


def seconds(duration: float | timedelta) -> float:
    return duration.total_seconds() if isinstance(duration, timedelta) else duration


def to_body(options: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: _with_unit(value) if key in _DURATIONS else value
        for key, value in options.items()
        if value is not None
    }


def _with_unit(duration: object) -> object:
    if isinstance(duration, bool) or not isinstance(duration, int | float | timedelta):
        return duration
    return f"{seconds(duration):.6f}".rstrip("0").rstrip(".") + "s"
