"""Inject faults into Postgres clients, through the pgchaos daemon."""

from ._client import Client
from ._errors import Disabled, Error, FaultFailed, NeverFired, Refused, Unreachable
from ._fault import Fault, fault
from ._gate import enabled
from ._injection import Injection
from ._options import Duration, ExperimentOptions, FaultOptions, Target
from ._records import Agents, Experiment, Firings, Metrics, Run, Status
from ._scope import Scope

__all__ = [
    "Agents",
    "Client",
    "Disabled",
    "Duration",
    "Error",
    "Experiment",
    "ExperimentOptions",
    "Fault",
    "FaultFailed",
    "FaultOptions",
    "Firings",
    "Injection",
    "Metrics",
    "NeverFired",
    "Refused",
    "Run",
    "Scope",
    "Status",
    "Target",
    "Unreachable",
    "enabled",
    "fault",
]
