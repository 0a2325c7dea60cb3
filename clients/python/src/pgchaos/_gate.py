import os

from ._errors import Disabled

CLOSED = "PGCHAOS_ENABLED is not true in this process, so it injects nothing"


def enabled() -> bool:
    """Whether this process may inject faults. Contacts nobody."""
    return os.environ.get("PGCHAOS_ENABLED", "").strip().lower() == "true"


def require_enabled() -> None:
    if not enabled():
        raise Disabled(CLOSED)
