"""What the daemon answers. Fields that a later daemon adds are ignored."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, Literal, Self


@dataclass(frozen=True)
class _Record:
    @classmethod
    def from_json(cls, json: Mapping[str, Any]) -> Self:
        return cls(**{field.name: _read(field.type, json[field.name]) for field in fields(cls)})


@dataclass(frozen=True)
class Agents(_Record):
    healthy: int
    unhealthy: int
    unknown: int


@dataclass(frozen=True)
class Firings(_Record):
    kind: str
    description: str
    fired: int
    hits: int


@dataclass(frozen=True)
class Run(_Record):
    """An injection or an experiment, as it stood when the daemon answered."""

    id: str
    type: Literal["injection", "experiment"]
    name: str
    state: Literal["starting", "armed", "settling", "finished", "interrupted"]
    caller: str
    target: str
    seed: int
    faults: list[Firings]
    agents: Agents
    started: datetime
    expires: datetime | None
    ended: datetime | None
    verdict: Literal["held", "failed", "aborted", "inconclusive"] | None
    exit: int | None
    findings: list[str]
    notes: list[str]
    doubts: list[str]
    errors: list[str]
    files: list[str]

    @property
    def fired(self) -> int:
        return sum(fault.fired for fault in self.faults)

    @property
    def has_ended(self) -> bool:
        return self.state in ("finished", "interrupted")


@dataclass(frozen=True)
class Status(_Record):
    enabled: bool
    reason: str | None
    version: str
    active: int
    agents: Agents


@dataclass(frozen=True)
class Experiment(_Record):
    name: str
    hypothesis: str | None
    source: Literal["built-in", "folder"]


@dataclass(frozen=True)
class Metrics(_Record):
    runs: int
    active: int
    verdicts: dict[str, int]
    faults_fired: int
    faults_fired_by_kind: dict[str, int]
    agents_hit: int
    agents_recovered: int
    recovery_rate: float | None
    recovery_seconds: dict[str, float] | None


def _read(annotation: object, value: Any) -> Any:
    if annotation is Agents:
        return Agents.from_json(value)
    if annotation == list[Firings]:
        return [Firings.from_json(fault) for fault in value]
    if annotation in (datetime, datetime | None) and value is not None:
        return datetime.fromisoformat(value)
    return value
